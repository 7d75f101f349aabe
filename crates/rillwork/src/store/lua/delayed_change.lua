-- Includes: prelude, shared, header, places, limits, keyed, ending.
-- Runs, reschedules or removes one delayed job.
-- Keys: the partition. Arguments: call token; how long to remember it; a group for its retries, or an empty string;
--   job id; `now`, `remove`, or `at` and a time.
-- Reply: {whether the job was there}.
local waitlist, id, action = waitlist_of(KEYS[1], ARGV[3]), ARGV[4], ARGV[5]
expect_waitlist(waitlist)
return once(ARGV[1], ARGV[2], function()
  local job = redis.call('HGET', waitlist.jobs, id)
  if not job then
    return 0
  end
  if action == 'at' then
    -- A job's age is counted from its due time.
    local due = math.max(tonumber(ARGV[6]), now())
    make_due(waitlist, id, with_due_time(job, extensions_of(job), due), due)
    publish(KEYS[1])
    return 1
  end
  local group = group_of(KEYS[1], ARGV[3])
  if action == 'now' then
    make_ready(waitlist, id, with_due_time(job, extensions_of(job), now()))
  else
    finish(group, id, job, 'cancelled')
  end
  take_off(waitlist, id)
  conclude(KEYS[1], group)
  return 1
end)
