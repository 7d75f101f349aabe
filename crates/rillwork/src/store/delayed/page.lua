-- Lists jobs by due time.
-- Keys: the partition. Arguments: the name of a place; the group, or an empty string for a shared place; most jobs; and
--   maybe the due time and id to start after.
-- Reply: {whether the end was reached, {{due time, id, job}...}}.
local budget = require('script/budget')
local meta = require('queues/meta')
local places = require('lifecycle/places')
local row, group, most = places[ARGV[1]], meta.open_group(KEYS[1], ARGV[2]), tonumber(ARGV[3])
local after_due, after_id = ARGV[4], ARGV[5]
local ids = row:keys_of(group)
row:expect_types(group)

local low = after_due and require('delivery/waitlist').rank_after(ids, after_due, after_id) or 0
local found, rows = redis.call('ZRANGE', ids, low, low + most - 1, 'WITHSCORES'), {}
for i = 1, #found, 2 do
  rows[#rows + 1] = { tonumber(found[i + 1]), found[i], (row:fetch(group, found[i]) or {}).job or '' }
  if budget.is_spent() then
    return { 0, rows }
  end
end
return { #rows < most and 1 or 0, rows }
