-- Runs, reschedules or cancels one job that waits for a time.
-- Keys: the partition. Arguments: call token; how long to remember it; a group for its retries, or an empty string;
--   job id; `now`, `cancel`, or `at` and a time.
-- Reply: {whether the job was there}.
local clock = require('script/clock')
local header = require('lifecycle/header')
local meta = require('queues/meta')
local once = require('script/once')
local places = require('lifecycle/places')
local transition = require('lifecycle/transition')
local group, id, action = meta.open_group(KEYS[1], ARGV[3]), ARGV[4], ARGV[5]
local row = group.name == '' and places.DELAYED or places.RETRYING
local first_reply = once.recall(group.partition, ARGV[1])
if first_reply then
  return first_reply
end

row:expect_types(group)
local from = row:fetch(group, id)
if from and action == 'cancel' then
  transition.cancel(group, from, false)
elseif from then
  -- A job's age is counted from its due time.
  local due = math.max(tonumber(ARGV[6]) or 0, clock.now())
  local job = header.with_due_time(from.job, header.extensions_of(from.job), due)
  if action == 'at' then
    transition.move(group, nil, row, id, job, due)
  else
    transition.move(group, from, row.is_shared and places.FIRST or places.REDO, id, job)
  end
end
return once.answer(group.partition, ARGV[1], ARGV[2], { from and 1 or 0 })
