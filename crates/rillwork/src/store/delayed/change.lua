-- Runs, reschedules or cancels one job that waits for a time.
-- Keys: the partition. Arguments: call token; how long to remember it; a group for its retries, or an empty string;
--   job id; `now`, `cancel`, or `at` and a time.
-- Reply: {whether the job was there}.
local meta = require('queues/meta')
local once = require('script/once')
local rescheduling = require('delayed/rescheduling')
local group, id, action = meta.open_group(KEYS[1], ARGV[3]), ARGV[4], ARGV[5]
local first_reply = once.recall(group.partition, ARGV[1])
if first_reply then
  return first_reply
end

local was_there
if action == 'cancel' then
  local from = rescheduling.fetch(group, id)
  was_there = from and require('lifecycle/transition').cancel(group, from, false)
else
  was_there = rescheduling.set_due(group, id, tonumber(ARGV[6]))
end
return once.answer(group.partition, ARGV[1], ARGV[2], { was_there and 1 or 0 })
