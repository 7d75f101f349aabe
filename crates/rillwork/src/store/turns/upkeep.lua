-- Looks after the lines and the tenants that no job's arrival or end will touch.
local clock = require('script/clock')
local commit = require('script/commit')
local lines = require('turns/line/lines')
local server = require('script/server')
local started = require('turns/started')
local tenants = require('turns/tenant/tenants')
local upkeep = {}

local PER_CALL, AUDITED_PER_SECOND = 200, 20

-- `sort` is `l` for a line, and `t` for a tenant.
local function look_at(it, sort, name)
  local owner = sort == 'l' and lines.of(it, name) or tenants.of(it, name)
  owner.may_have_timer, owner.has_extras = true, true
  if sort == 'l' then
    lines.review(it, owner)
  end
  tenants.review(it, owner.tenant or owner)
end

-- Reviews some lines and tenants whose timers are due. Gives the time of the first remaining timer.
function upkeep.fire_timers(it)
  local now = server.as_text(clock.exact())
  local due = redis.call('ZRANGE', it.group.timers, '-inf', now, 'BYSCORE', 'LIMIT', 0, PER_CALL)
  for _, member in ipairs(due) do
    look_at(it, member:sub(1, 1), member:sub(2))
  end
  return tonumber(redis.call('ZRANGE', it.group.timers, #due, #due, 'WITHSCORES')[2]) or math.huge
end

-- A change of limits may have made room for any line or tenant. So this reviews them all, a page at a time. The cursor
-- is HSCAN's over the lines, or with `t` in front over the tenants. Says whether there is more to do.
function upkeep.rescan(it, cursor)
  local group, sort, position = it.group, cursor:match('^(t?)(%d+)$')
  local page = redis.call('HSCAN', sort == 't' and group.tenants or group.lines, position, 'COUNT', PER_CALL)
  for i = 1, #page[2], 2 do
    look_at(it, sort == 't' and 't' or 'l', page[2][i])
  end
  if page[1] ~= '0' then
    commit.write('HSET', group.state, 'rescan', sort .. page[1])
    return true
  elseif sort == '' then
    return upkeep.rescan(it, 't0')
  end
  commit.write('HDEL', group.state, 'rescan')
  return false
end

local function is_under_way(group, id, record)
  local lane, entry_id = struct.unpack(require('turns/books').STARTED, record)
  if lane > 0 and require('delivery/entries').pending_row(group, lane, entry_id) then
    return true
  end
  return require('lifecycle/places').find_lightly(group, { id = require('lifecycle/header').id_of('    ' .. id) })
end

-- A job that somebody has deleted would keep its key for good, so this checks a sample of the started jobs. `audited`
-- is the time of the last audit.
function upkeep.audit(it, audited)
  local group = it.group
  for id, record in pairs(server.as_map(redis.call('HRANDFIELD', group.started, AUDITED_PER_SECOND, 'WITHVALUES'))) do
    if it.started[id] == nil and not is_under_way(group, id, record) then
      started.release(group, id)
    end
  end
  commit.write('HSET', group.state, 'audited', clock.now())
  if (tonumber(audited) or 0) > clock.now() then
    -- The clock has gone back, so timers are too far off.
    commit.write('HSET', group.state, 'rescan', 0)
  end
end

return upkeep
