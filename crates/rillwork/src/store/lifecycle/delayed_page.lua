-- Lists jobs by due time.
-- Keys: the partition. Arguments: a group for its retries, or an empty string; most jobs; and maybe the due time and id
--   to start after.
-- Reply: {whether the end was reached, {{due time, id, job}...}}.
local budget = require('script/budget')
local meta = require('queues/meta')
local places = require('lifecycle/places')
local group, most = meta.open_group(KEYS[1], ARGV[1]), tonumber(ARGV[2])
local row = group.name == '' and places.DELAYED or places.RETRYING
local ids = row:keys_of(group)
row:expect_types(group)

-- Any number of jobs may share a due time, and the one to start after may be gone. So its rank is searched for.
local low = 0
if ARGV[3] then
  local high = redis.call('ZCOUNT', ids, '-inf', ARGV[3])
  low = redis.call('ZCOUNT', ids, '-inf', '(' .. ARGV[3])
  while low < high do
    local middle = math.floor((low + high) / 2)
    if redis.call('ZRANGE', ids, middle, middle)[1] <= ARGV[4] then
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
