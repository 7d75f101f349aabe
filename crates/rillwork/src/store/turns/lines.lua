-- What a group knows of each key of each tenant: how many jobs are `waiting` in its line and in which order, how many
-- have `held` it since their start, and its rate. The record exists only while one of those matters.
--
-- A line that can start a job is in its tenant's ring for its most urgent priority, and its `listed` says where. So a
-- job of low priority that has the key is served as early as the high one that waits behind it.
local books = require('turns/books')
local clock = require('script/clock')
local fifo = require('turns/fifo')
local header = require('lifecycle/header')
local ranks = require('turns/ranks')
local rate = require('flow/rate')
local tenants = require('turns/tenants')
local lines = {}

local HUGE = math.huge
-- What every line has, and then what few do.
local LAYOUT, RARE = '>I4I4I6I6I6I2c0I2c0', '>BBI4d'
local MOST_LOADED = 1000

function lines.name_for(tenant, key)
  return struct.pack('>I2c0', #tenant, tenant) .. key
end

function lines.name_in(extensions)
  return lines.name_for(extensions[header.TENANT] or '', extensions[header.KEY] or '')
end

local function read_rare(line, stored, at)
  local ready_at
  line.turn, line.side, line.returned, ready_at, at = struct.unpack(RARE, stored, at)
  if at <= #stored then
    ranks.unpack(line, stored, at)
  end
  line.ready_at, line.may_have_timer = rate.within_reach(line.pace, ready_at), ready_at > 0
end

-- A line with a key has a `limit`, which may be infinite.
local function read(it, name, stored)
  local waiting, held, listed, first, after, front, back, at = 0, 0, 0, 0, 0, '', '', 1
  if stored then
    waiting, held, listed, first, after, front, back, at = struct.unpack(LAYOUT, stored)
  end
  local tenant, key_at = struct.unpack('>I2c0', name)
  local allowed = key_at <= #name and it.allowed
  local line = {
    name = name, tag = 0, stored = stored, waiting = waiting, held = held, listed = listed, first = first,
    after = after, front = front, back = back, returned = 0, tenant = it.tenants[tenant] or tenants.of(it, tenant),
    limit = allowed and (allowed.key_concurrency or HUGE), pace = allowed and allowed.key_pace or false,
  }
  if stored and at <= #stored then
    read_rare(line, stored, at)
  end
  it.lines[name] = line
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

local function is_cool(line)
  return rate.starts_allowed(line.pace, line.ready_at or 0) > 0
end

local function can_start(line)
  return line.waiting > 0 and line.held < (line.limit or HUGE) and (not line.pace or is_cool(line))
end

-- After any change: it is in a ring exactly if it can start a job. The caller reviews its tenant.
function lines.review(it, line)
  local rank = can_start(line) and ((line[1] or line[2]) and ranks.best(line) or 0)
  if not rank then
    line.listed = 0
  elseif line.listed % 4 ~= rank + 1 then
    local ring = rank == 0 and line.tenant or ranks.queue(line.tenant, rank)
    line.listed = 4 * fifo.push_name(it, ring, line.name) + rank + 1
  end
end

function lines.review_with_tenant(it, line)
  lines.review(it, line)
  tenants.review(it, line.tenant)
end

-- The first line of a tenant's ring for this rank that can start a job, and the size of its item.
local function first_in(it, ring, rank)
  while ring.first < ring.after and it.skips_left > 0 do
    local name, size = fifo.first_name(ring)
    local line = size > 0 and (it.lines[name] or lines.of(it, name))
    if line and line.listed == 4 * ring.first + rank + 1 then
      if can_start(line) then
        return line, size
      end
      line.listed = 0
    end
    fifo.drop(it, ring, size)
    it.skips_left = it.skips_left - 1
  end
end

local function rank_in_turn(it, tenant)
  local firsts = {}
  for rank = 0, 2 do
    firsts[rank] = first_in(it, ranks.queue(tenant, rank), rank)
  end
  return ranks.pick(it, tenant, firsts, function(rank)
    return require('turns/filed').oldest_in(it, firsts[rank])
  end)
end

-- Takes the line that gets the tenant's next start out of its ring, if there is one.
function lines.next(it, tenant)
  local rank = (tenant[1] or tenant[2]) and rank_in_turn(it, tenant) or 0
  local ring = rank == 0 and tenant or tenant[rank]
  local line, size = first_in(it, ring, rank)
  if line then
    fifo.drop(it, ring, size)
    line.listed = 0
  end
  return line
end

local function pack_rare(it, line, is_idle)
  local ready_at = (line.ready_at or 0) > clock.exact() and line.ready_at
  if ready_at or line.may_have_timer then
    local is_cooling = line.waiting > 0 and ready_at and line.held < line.limit and not is_cool(line)
    books.set_timer(it, 'l' .. line.name, is_idle and ready_at or is_cooling and rate.next_start(line.pace, ready_at))
  end
  local has_ranks = line[1] or line[2]
  if not (ready_at or has_ranks or line.returned > 0) then
    return ''
  end
  return struct.pack(RARE, line.turn or 0, line.side or 0, line.returned, ready_at or 0)
    .. (has_ranks and ranks.pack(line) or '')
end

-- The records that differ from what is stored.
function lines.changes(it)
  local changes = {}
  for name, line in pairs(it.lines) do
    if line.waiting == 0 and (line.first < line.after or line[1] or line[2]) then
      ranks.clear(it, line)
    end
    local is_idle, front, back = line.waiting + line.held == 0, line.front, line.back
    local has_rare = line.ready_at or line.may_have_timer or line.returned > 0 or line[1] or line[2]
    local rare = has_rare and pack_rare(it, line, is_idle) or ''
    local packed = not (is_idle and rare == '')
      and struct.pack(LAYOUT, line.waiting, line.held, line.listed, line.first, line.after, #front, front, #back, back)
        .. rare
    if packed ~= line.stored then
      changes[name] = packed
    end
  end
  return changes
end

return lines
