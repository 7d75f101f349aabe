-- Enqueues a schedule's job. For a tick it does so only if no other worker has moved the schedule on.
-- Keys: the first partition. Arguments: call token; how long to remember it; name; the job, or an empty string to skip
--   a tick; and for a tick: the schedule's timing, the tick that was due, and the next one.
-- Reply: {0}, or {1 if a job was enqueued or 2 if an earlier job stands in its way, the address of that job}.
local commit = require('script/commit')
local header = require('lifecycle/header')
local intake = require('enqueue/intake')
local keys = require('queues/keys')
local meta = require('queues/meta')
local once = require('script/once')
local places = require('lifecycle/places')
local partition, name, job = meta.open(KEYS[1]), ARGV[3], ARGV[4]
local state = keys.schedule(partition, name)
local NOTHING, ENQUEUED, OVERLAPPED = 0, 1, 2
local timing, skips, last = unpack(redis.call('HMGET', state, 'timing', 'skips', 'last'))

-- A scheduled job's handle names no entry, so both addresses are known before the commit.
local function enqueue()
  local outcome, holder = intake.add(partition, job, intake.NOW, 0, true)
  local address = outcome == 'duplicate' and holder() or header.address_of(job, header.extensions_of(job), '')
  commit.write('HSET', state, 'last', address)
  return { outcome == 'duplicate' and OVERLAPPED or ENQUEUED, address }
end

-- A resent tick finds the schedule moved on, but a trigger needs a record.
if not ARGV[5] then
  return once.recall(partition, ARGV[1])
    or timing and once.answer(partition, ARGV[1], ARGV[2], enqueue(), 'new work')
    or { NOTHING }
end

if timing ~= ARGV[5] or tonumber(redis.call('ZSCORE', partition.schedules, name)) ~= tonumber(ARGV[6]) then
  return { NOTHING }
end
local reply = { NOTHING }
if job ~= '' then
  local primary = keys.group(partition, partition.primary)
  local overlaps = skips == '1' and last and places.find_lightly(primary, { id = last:sub(1, 36) })
  reply = overlaps and { OVERLAPPED, last } or enqueue()
end
commit.write_last('ZADD', partition.schedules, ARGV[7], name)
commit.run('new work')
return reply
