-- Includes: prelude, shared.
-- Runs, reschedules or removes one delayed job.
-- Keys: the partition. Arguments: call token; how long to remember it; a group for its retries, or an empty string;
--   job id; `now`, `remove`, or `at` and a time.
-- Reply: {whether the job was there}.
local schedule, id, action = schedule_of(KEYS[1], ARGV[3]), ARGV[4], ARGV[5]
expect_schedule(schedule)
return once(ARGV[1], ARGV[2], function()
  local job = redis.call('HGET', schedule.jobs, id)
  if not job then
    return 0
  end
  if action == 'at' then
    -- A job's age is counted from its due time.
    local due = math.max(tonumber(ARGV[6]), now())
    redis.call('ZADD', schedule.ids, due, id)
    announce(schedule, due)
    return 1
  end
  if action == 'now' then
    redis.call('XADD', schedule.stream, '*', 'job', job)
    wake(KEYS[1])
  end
  redis.call('ZREM', schedule.ids, id)
  redis.call('HDEL', schedule.jobs, id)
  return 1
end)
