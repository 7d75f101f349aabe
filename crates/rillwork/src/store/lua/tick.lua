-- Includes: prelude, shared, header, places, limits, keyed, ending, intake.
-- Enqueues a schedule's job. For a tick it does so only if no other worker has moved the schedule on.
-- Keys: the first partition. Arguments: call token; how long to remember it; name; the job, or an empty string to skip
--   a tick; and for a tick: the schedule's timing, the tick that was due, and the next one.
-- Reply: {1 if a job was enqueued, 2 if an earlier job stands in its way, or else 0; the address of that job}.
local base, name, job = KEYS[1], ARGV[3], ARGV[4]
local index, state, delayed = base .. 'schedules', base .. 'schedule:' .. name, delayed_of(base)
local NOTHING, ENQUEUED, OVERLAPPED = 0, 1, 2
expect_format(base)
expect_waitlist(delayed)
local timing, skips, last = unpack(redis.call('HMGET', state, 'timing', 'skips', 'last'))

local function enqueue()
  local holder = add_job(delayed, job, NOW, 0, true):match('^=(.+)$')
  local address = holder or address_of(job, extensions_of(job), '')
  redis.call('HSET', state, 'last', address)
  publish(base)
  return { holder and OVERLAPPED or ENQUEUED, address }
end

-- A resent tick finds the schedule moved on, but a trigger needs a record.
if not ARGV[5] then
  local record = base .. 'sent:' .. ARGV[1]
  local answer = redis.call('GET', record)
  if answer then
    return { tonumber(answer:sub(1, 1)), answer:sub(2) }
  elseif not timing then
    return { NOTHING, '' }
  end
  local reply = enqueue()
  redis.call('SET', record, table.concat(reply), 'PX', ARGV[2])
  return reply
end

if timing ~= ARGV[5] or tonumber(redis.call('ZSCORE', index, name)) ~= tonumber(ARGV[6]) then
  return { NOTHING, '' }
end
local reply = { NOTHING, '' }
if job ~= '' then
  local overlaps = skips == '1' and last and locate(group_of(base, primary_of(base)), last:sub(1, 36))
  reply = overlaps and { OVERLAPPED, last } or enqueue()
end
redis.call('ZADD', index, ARGV[7], name)
return reply
