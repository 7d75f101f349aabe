-- Includes: prelude, shared, header, places.
-- Moves a batch of due jobs to their streams: the queue's delayed jobs, and one group's retries.
-- Keys: the partition. Arguments: the group.
-- Reply: {microseconds until the next due time, or -1 if there is none; how many ids had no body}.
local MOST_MOVED = 400
allow_when_full()

local next_due, bodiless = math.huge, 0
for _, schedule in ipairs({ delayed_of(KEYS[1]), group_of(KEYS[1], ARGV[1]).retry }) do
  expect_schedule(schedule)
  local moved, bytes = {}, 0
  for _, id in ipairs(redis.call('ZRANGE', schedule.ids, '-inf', now(), 'BYSCORE', 'LIMIT', 0, MOST_MOVED)) do
    local job = redis.call('HGET', schedule.jobs, id)
    if job then
      make_ready(schedule, id, job)
      bytes = bytes + #job
    else
      bodiless = bodiless + 1
    end
    moved[#moved + 1] = id
    if bytes >= MAX_BYTES then
      break
    end
  end
  if #moved > 0 then
    redis.call('ZREM', schedule.ids, unpack(moved))
    redis.call('HDEL', schedule.jobs, unpack(moved))
  end
  next_due = math.min(next_due, first_due(schedule) or math.huge)
end
publish(KEYS[1])
return { wait_for(next_due), bodiless }
