-- Cancels, runs now or erases the first of some jobs, no two of which are the same.
-- Keys: the partition. Arguments: call token; how long to remember it; `cancel`, `run` or `erase`; for `run`, the group
--   whose retries they are, or an empty string; then for each job: its id; the lane and the id of its first entry.
-- Reply: {how many it has seen to, how many of those it has changed, whether the outbox has grown}.
local budget = require('script/budget')
local keys = require('queues/keys')
local meta = require('queues/meta')
local once = require('script/once')
local places = require('lifecycle/places')
local partition, MOST_LOOKUPS = meta.open(KEYS[1]), 100
local first_reply = once.recall(partition, ARGV[1])
if first_reply then
  return first_reply
end

local ACTIONS = {
  cancel = function(wanted)
    return select(3, require('lifecycle/cancelling').cancel(partition, wanted))
  end,
  run = function(wanted)
    return require('delayed/rescheduling').set_due(keys.group(partition, ARGV[4]), wanted.id)
  end,
  erase = function(wanted)
    return require('erasing/erasure').erase(partition, wanted)
  end,
}
local seen, changed, most = 0, 0, math.ceil(MOST_LOOKUPS / #meta.owners_of_notes(partition))
for i = 5, #ARGV, 3 do
  local has_changed = partition.exists and ACTIONS[ARGV[3]](places.wanted(unpack(ARGV, i, i + 2)))
  seen, changed = seen + 1, changed + (has_changed and 1 or 0)
  if seen == most or budget.is_spent() then
    break
  end
end
return once.answer(partition, ARGV[1], ARGV[2], { seen, changed, partition.has_posted and 1 or 0 })
