-- A *line* has the jobs of one key of one tenant. Its record has how many are `waiting` and in which order, and as
-- `held` how many have started and still hold the key. A line that `has_extras` has more: see line_extras.lua.
-- The record exists only while any of that matters.
--
-- A line's name is the header's records for the tenant and the key, where it has them. A line with a key has a `limit`
-- on `held`, which may be infinite.
--
-- A line that can start a job is in its tenant's ring for its most urgent priority, and its `listed` encodes that ring
-- and its position there, or is 0. So a job of low priority that has the key is served as early as the high one that
-- waits behind it.
local fifo = require('turns/order/fifo')
local tenants = require('turns/tenant/tenants')
local lines = { KEY = 7, TENANT = 22 }

local HUGE, MOST_LOADED = math.huge, 1000
local LAYOUT = '>I4I4I6I6I6Hc0Hc0'
local TENANT, byte, unpack_bytes = lines.TENANT, string.byte, struct.unpack

function lines.name_in(extensions)
  local tenant, key = extensions[TENANT], extensions[lines.KEY]
  return (tenant and struct.pack('>BHc0', TENANT, #tenant, tenant) or '')
    .. (key and struct.pack('>BHc0', lines.KEY, #key, key) or '')
end

local function read(it, name, stored)
  local waiting, held, listed, first, after, front, back, extras_at = 0, 0, 0, 0, 0, '', '', nil
  if stored then
    waiting, held, listed, first, after, front, back, extras_at = unpack_bytes(LAYOUT, stored)
  end
  local tenant, key_at = '', 1
  if byte(name) == TENANT then
    tenant, key_at = unpack_bytes('>Hc0', name, 2)
  end
  local line = {
    name = name, tag = 0, stored = stored, waiting = waiting, held = held, listed = listed, first = first,
    after = after, front = front, back = back, returned = 0, tenant = it.tenants[tenant] or tenants.of(it, tenant),
    limit = key_at <= #name and it.key_limit, has_extras = false, ranks = false,
  }
  it.lines[name] = line
  if stored and extras_at <= #stored then
    require('turns/line/line_extras').unpack(it, line, cmsgpack.unpack(stored:sub(extras_at)))
  end
  return line
end

function lines.of(it, name)
  return it.lines[name] or read(it, name, redis.call('HGET', it.group.lines, name))
end

-- One command for many lines costs less than one for each.
function lines.load(it, names)
  local known = it.lines
  for first = 1, #names, MOST_LOADED do
    local stored = redis.call('HMGET', it.group.lines, unpack(names, first, math.min(#names, first + MOST_LOADED - 1)))
    for i = 1, #stored do
      local name = names[first + i - 1]
      if not known[name] then
        read(it, name, stored[i])
      end
    end
  end
end

local function can_start(it, line)
  return line.waiting > 0 and line.held < (line.limit or HUGE)
    and not (line.has_extras and require('turns/line/line_extras').is_cooling(it, line))
end

-- Call after any change, so that the line is in a ring exactly if it can start a job. The caller then reviews the
-- tenant.
function lines.review(it, line)
  if not can_start(it, line) then
    line.listed = 0
    return
  end
  local rank = line.ranks and require('turns/order/ranks').best(line) or 0
  if line.listed % 4 ~= rank + 1 then
    local ring = rank == 0 and line.tenant or require('turns/order/ranks').queue(line.tenant, rank)
    line.listed = 4 * fifo.push_name(it, ring, line.name) + rank + 1
  end
end

function lines.review_with_tenant(it, line)
  lines.review(it, line)
  tenants.review(it, line.tenant)
end

-- The first line of a tenant's ring for this rank that can start a job, and where the next item starts.
function lines.first_in(it, ring, rank)
  while ring.first < ring.after and it.skips_left > 0 do
    local name, next_at = fifo.first_name(ring)
    local line = next_at > 1 and (it.lines[name] or lines.of(it, name))
    if line and line.listed == 4 * ring.first + rank + 1 then
      if can_start(it, line) then
        return line, next_at
      end
      line.listed = 0
    end
    fifo.drop(it, ring, next_at)
    it.skips_left = it.skips_left - 1
  end
end

-- Gives the changed lines as pairs of name and record for HSET, and the names of the lines to delete.
function lines.changes(it)
  local changed, size, gone, pack = {}, 0, {}, struct.pack
  for name, line in pairs(it.lines) do
    local waiting, held = line.waiting, line.held
    if waiting == 0 and (line.first < line.after or line.ranks) then
      require('turns/order/ranks').clear(it, line)
    end
    local extras = (line.has_extras or line.ranks) and require('turns/line/line_extras').pack(it, line)
    if waiting + held > 0 or extras then
      local front, back = line.front, line.back
      local record = pack(LAYOUT, waiting, held, line.listed, line.first, line.after, #front, front, #back, back)
      record = extras and record .. cmsgpack.pack(extras) or record
      if record ~= line.stored then
        changed[size + 1], changed[size + 2], size = name, record, size + 2
      end
    elseif line.stored then
      gone[#gone + 1] = name
    end
  end
  return changed, gone
end

return lines
