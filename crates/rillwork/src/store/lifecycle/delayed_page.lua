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

-- Any number of jobs may share a due time, and the one to start after may be gone. So its rank is searched for.
local low = 0
if after_due then
  local high = redis.call('ZCOUNT', ids, '-inf', after_due)
  low = redis.call('ZCOUNT', ids, '-inf', '(' .. after_due)
  while low < high do
    local middle = math.floor((low + high) / 2)
    if redis.call('ZRANGE', ids, middle, middle)[1] <= after_id then
      low = middle + 1
    else
      high = middle
    end
  end
end

local found, rows = redis.call('ZRANGE', ids, low, low + most - 1, 'WITHSCORES'), {}
for i = 1, #found, 2 do
  rows[#rows + 1] = { tonumber(found[i + 1]), found[i], (row:fetch(group, found[i]) or {}).job or '' }
  if budget.is_spent() then
    return { 0, rows }
  end
end
return { #rows < most and 1 or 0, rows }
