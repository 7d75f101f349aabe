-- Takes one step in moving a partition from format 1 to format 2. Every step leaves it usable, and is safe to repeat.
--
--   1. While a worker that knows only format 1 is alive, or a newcomer has yet to say what it knows, nothing changes.
--   2. Jobs that a silent one holds are taken from it, so that it cannot go on with them if it wakes.
--   3. The format changes, with the keys that have fixed names.
--   4. Keys with braces in their names are found by a scan, and renamed.
--
-- Keys: the partition. Arguments: the scan's cursor, which starts at 0; or nothing, to only look for such workers.
-- Reply: {0 if the partition is in format 2, 1 if there is more to do, 2 if workers are in the way; the next cursor;
--   the names of some of those workers}.
local barriers = require('format1/barriers')
local commit = require('script/commit')
local keys = require('queues/keys')
local meta = require('queues/meta')
local server = require('script/server')
local workers = require('lease/workers')
local partition, cursor = meta.open(KEYS[1]), ARGV[1]
local DONE, MORE, IN_USE = 0, 1, 2
local MOST_NAMED, MOST_TAKEN, KEYS_PER_SCAN = 5, 500, 1000
local TAKEN = '~upgrade'

local function knows_format_2(worker)
  return worker and worker.overdue
end

local function is_taken(consumer)
  return consumer:sub(-#TAKEN) == TAKEN
end

local function old_workers_alive(names)
  local alive = {}
  for _, name in ipairs(names) do
    local group = keys.group(partition, name)
    for consumer, record in pairs(server.as_map(redis.call('HGETALL', group.workers))) do
      local worker = workers.parse(record)
      alive[#alive + 1] = workers.is_alive(worker) and not knows_format_2(worker) and consumer or nil
    end
    for _, consumer in ipairs(workers.newcomers(group)) do
      alive[#alive + 1] = not is_taken(consumer) and consumer or nil
    end
  end
  return { unpack(alive, 1, math.min(#alive, MOST_NAMED)) }
end

-- The jobs stay pending and as idle as they were, under a name that no worker has. Says whether there were any.
local function take_from_old_worker(group, lane)
  local stream = keys.lane(group, lane)
  for _, holder in ipairs((server.if_present('XPENDING', stream, group.name) or {})[4] or {}) do
    if not is_taken(holder[1]) and not knows_format_2(workers.read(group, holder[1])) then
      local claim, idle = { 'XCLAIM', stream, group.name, holder[1] .. TAKEN, '0' }, math.huge
      for _, row in ipairs(redis.call('XPENDING', stream, group.name, '-', '+', MOST_TAKEN, holder[1])) do
        claim[#claim + 1], idle = row[1], math.max(0, math.min(idle, row[3]))
      end
      for _, word in ipairs({ 'IDLE', idle, 'JUSTID' }) do
        claim[#claim + 1] = word
      end
      commit.write(unpack(claim))
      return true
    end
  end
end

-- A worker of format 1 that wakes may read more jobs, and renew them for ever. With no record it is a stranger (see
-- lease/workers.lua), and loses them.
local function forget_old_workers(group)
  for consumer, record in pairs(server.as_map(redis.call('HGETALL', group.workers))) do
    if not knows_format_2(workers.parse(record)) then
      commit.gather('HDEL', group.workers, consumer)
    end
  end
end

local function change_format(names, since)
  for _, name in ipairs(names) do
    local group = keys.group(partition, name)
    for lane = 1, partition.lanes_in_use do
      if take_from_old_worker(group, lane) then
        return
      end
    end
  end
  for _, name in ipairs(names) do
    barriers.upgrade_group(keys.group(partition, name))
    forget_old_workers(keys.group(partition, name))
    commit.write('HSET', partition.meta, meta.group_field(2, name), since[name])
    commit.write('HDEL', partition.meta, meta.group_field(1, name))
  end
  barriers.upgrade_partition(partition)
  commit.write('HSET', partition.meta, 'format', 2, 'upgrade', 'begun')
  -- Shards that are being added meanwhile must be looked at again.
  commit.write('HINCRBY', partition.meta, 'controls', 1)
end

-- An empty outbox is renamed too, since a fresh one could start below the last id that its target has taken. The
-- same scan lists the sealed batches.
local function rename_some()
  local page, seen = redis.call('SCAN', cursor, 'MATCH', KEYS[1] .. '*', 'COUNT', KEYS_PER_SCAN), {}
  for _, key in ipairs(page[2]) do
    local kind, text = key:sub(#KEYS[1] + 1):match('^(%a+):(.*)$')
    if (kind == 'unique' or kind == 'outbox') and text:find('[{}]') and not seen[key] then
      seen[key] = true
      commit.write('RENAME', key, keys.escaped(partition, kind, text))
    elseif kind == 'batch' and not text:find(':') and redis.call('PTTL', key) == -1 then
      commit.gather('ZADD', partition.batches, '0', text)
    end
  end
  if page[1] == '0' then
    commit.write('HSET', partition.meta, 'upgrade', 'done')
  end
  return { page[1] == '0' and DONE or MORE, page[1], {} }
end

local reply = { DONE, '0', {} }
if partition.exists and partition.format == 1 then
  local names, since = meta.groups(partition)
  local alive = old_workers_alive(names)
  reply = { alive[1] and IN_USE or MORE, '0', alive }
  if cursor and not alive[1] then
    change_format(names, since)
  end
elseif partition.upgrade == 'begun' then
  reply = cursor and rename_some() or { MORE, '0', {} }
end
commit.run()
return reply
