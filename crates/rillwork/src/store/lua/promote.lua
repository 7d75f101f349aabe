-- Includes: prelude, shared, header, places.
-- Moves a batch of due jobs to their streams: the queue's delayed jobs, and one group's retries.
-- Keys: the partition. Arguments: the group.
-- Reply: {microseconds until the next due time, or -1 if there is none; how many ids had no body}.
local MOST_MOVED = 400
expect_format(KEYS[1])
allow_when_full()

local next_due, bodiless = math.huge, 0
for _, waitlist in ipairs({ delayed_of(KEYS[1]), group_of(KEYS[1], ARGV[1]).retry }) do
  expect_waitlist(waitlist)
  local moved, bytes = {}, 0
  for _, id in ipairs(redis.call('ZRANGE', waitlist.ids, '-inf', now(), 'BYSCORE', 'LIMIT', 0, MOST_MOVED)) do
    local job = redis.call('HGET', waitlist.jobs, id)
    if job then
      make_ready(waitlist, id, job)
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
    redis.call('ZREM', waitlist.ids, unpack(moved))
    redis.call('HDEL', waitlist.jobs, unpack(moved))
  end
  next_due = math.min(next_due, first_due(waitlist) or math.huge)
end
publish(KEYS[1])
return { wait_for(next_due), bodiless }
