-- A queue's backlog is what the slowest group has not finished, plus the jobs that no group has seen.
local keys = require('queues/keys')
local meta = require('queues/meta')
local places = require('lifecycle/places')
local backlog = {}

local function total(group, is_shared, is_rough)
  local counts = places.tally(group, is_shared, { is_rough = is_rough })
  return counts.waiting + counts.running + counts.delayed
end

-- How many more jobs fit under the cap. A rough count is never too low, so it will do while it leaves room for all
-- that are `wanted`.
function backlog.room(partition, cap, wanted)
  local names = meta.groups(partition)
  local free, most = cap - total(keys.group(partition, ''), true, true), 0
  for _, name in ipairs(#names > 0 and names or { '' }) do
    local group = keys.group(partition, name)
    local unfinished = total(group, false, true)
    most = math.max(most, free - unfinished < wanted and total(group, false, false) or unfinished)
  end
  return free - most
end

return backlog
