-- Says about how many rows a search has to look at.
-- Keys: the partition. Arguments: the group and the states, as for finding/scan.lua; maybe a tag.
-- Reply: {that number}.
local meta = require('queues/meta')
local rows = require('finding/rows')
local partition, states, total = meta.open(KEYS[1]), rows.states_in(ARGV[2]), 0
if ARGV[3] then
  local groups = ARGV[1] == '' and #meta.groups_or_shared(partition) or 1
  return { require('finding/tags').count(partition, ARGV[3]) * groups }
end

for _, source in ipairs(require('finding/sources').for_scan(partition, ARGV[1], states)) do
  local counts = { waiting = 0, running = 0, delayed = 0, suspended = 0, ended = 0, is_rough = true }
  source.row:count(source.group, counts)
  local is_only_running = states and not states.waiting and source.row.other_state == 'running'
  total = total + counts.running + counts.delayed + counts.suspended + counts.ended
    + (is_only_running and 0 or counts.waiting)
end
return { total }
