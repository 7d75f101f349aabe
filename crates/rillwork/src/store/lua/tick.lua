-- Includes: prelude, shared, header, places, limits, keyed, ending, intake.
-- Enqueues a schedule's job. For a tick it does so only if no other worker has moved the schedule on.
-- Keys: the first partition. Arguments: name; the job, or an empty string to skip a tick; and for a tick: the
--   schedule's timing, the tick that was due, and the next one.
-- Reply: {1 if a job was enqueued, 2 if the last one has not ended, or else 0; the address of the last job}.
local base, name, job = KEYS[1], ARGV[1], ARGV[2]
local index, state, delayed = base .. 'schedules', base .. 'schedule:' .. name, delayed_of(base)
expect_schedule(delayed)
local timing, skips, last, last_id = unpack(redis.call('HMGET', state, 'timing', 'skips', 'last', 'last_id'))
local is_tick = ARGV[3] ~= nil
if job ~= '' and last_id == id_of(job) then
  return { 1, last }
end
local due = tonumber(redis.call('ZSCORE', index, name))
if not timing or (is_tick and (timing ~= ARGV[3] or due ~= tonumber(ARGV[4]))) then
  return { 0, '' }
end

local overlaps = is_tick and skips == '1' and last and locate(group_of(base, primary_of(base)), last:sub(1, 36))
if job ~= '' and not overlaps then
  local outcome = add_job(delayed, job, NOW, 0, true)
  last = outcome:match('^=(.+)$') or address_of(job, extensions_of(job), '')
  redis.call('HSET', state, 'last', last, 'last_id', id_of(job))
end
if is_tick then
  redis.call('ZADD', index, ARGV[5], name)
end
publish(base)
return { (job == '' and 0) or (overlaps and 2) or 1, last or '' }
