-- In every script. A script's first line names the files that go in front of it.
--
-- A script declares one key for each partition: the partition's base, `PREFIX:{QUEUE}:`, which never exists. It routes
-- the call, and while a cluster moves the slot it makes the server refuse the whole script rather than fail halfway.
--
-- A reply that is an array starts with a number, since fred mistakes some others for pub/sub messages.

-- What one call may take into Lua, besides the entry that passes the mark.
local MAX_BYTES = 2 * 1024 * 1024
local DAY = 24 * 3600 * 1000

local clock
local function now_exact()
  if not clock then
    local time = redis.call('TIME')
    clock = time[1] * 1000 + time[2] / 1000
  end
  return clock
end

local function now()
  return math.floor(now_exact())
end

local function fail(message)
  error({ err = message })
end

-- Scripts do not roll back, so they check types before their first write.
local function expect_type(key, wanted)
  local found = redis.call('TYPE', key).ok
  if found ~= wanted and found ~= 'none' then
    fail('WRONGTYPE the key ' .. key .. ' holds a ' .. found .. ' where rillwork keeps a ' .. wanted)
  end
end

-- A full server refuses only a script's first write, and this one frees nothing and adds nothing.
local function allow_when_full()
  redis.call('DEL', KEYS[1])
end

local function refuse_when_full()
  redis.call('SET', KEYS[1], '', 'XX')
end

-- A waitlist holds jobs that wait for a time: ids by due time, their bodies, and the stream that they go to.
local function delayed_of(base)
  return { ids = base .. 'delayed', jobs = base .. 'delayed:jobs', stream = base .. 'stream', base = base, group = '' }
end

local function group_of(base, name)
  local own = base .. 'group:' .. name .. ':'
  local redo, first = own .. 'redo', base .. 'stream'
  return {
    name = name,
    base = base,
    own = own,
    -- Indexed by lane number: redo and first deliveries, for normal, high and low priority.
    lanes = { redo, first, redo .. ':high', first .. ':high', redo .. ':low', first .. ':low' },
    retry = { ids = own .. 'retry', jobs = own .. 'retry:jobs', stream = redo, base = base, group = name },
    gate = own .. 'gate',
    keys = own .. 'keys',
    holders = own .. 'holders',
    stopping = own .. 'stopping',
    dead = own .. 'dead',
    dead_ids = own .. 'dead:ids',
    workers = own .. 'workers',
    state = own .. 'state',
  }
end

local function expect_waitlist(waitlist)
  expect_type(waitlist.ids, 'zset')
  expect_type(waitlist.jobs, 'hash')
  expect_type(waitlist.stream, 'stream')
end

local function first_due(waitlist)
  return tonumber(redis.call('ZRANGE', waitlist.ids, 0, 0, 'WITHSCORES')[2])
end

-- Rounds up, so that no job is early.
local function due_after(delay)
  return math.ceil(now_exact()) + delay
end

-- Microseconds until a due time, or -1 for none.
local function wait_for(due)
  return due == math.huge and -1 or math.max(0, math.ceil((due - now_exact()) * 1000))
end

-- Tells workers about a due time that has become the first. A lost hint only costs time, so it may fail.
local function announce(waitlist, due)
  if first_due(waitlist) == due then
    redis.pcall('SPUBLISH', waitlist.base .. 'hints', string.format('due %.0f %s', wait_for(due), waitlist.group))
  end
end

local function ask_for_hint(base)
  redis.call('SET', base .. 'asleep', 1, 'PX', 5000)
end

-- Tells workers that wait without a blocking read that there is something to read.
local function wake(base)
  if redis.call('DEL', base .. 'asleep') == 1 then
    redis.pcall('SPUBLISH', base .. 'hints', 'ready')
  end
end
