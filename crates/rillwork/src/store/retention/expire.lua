-- Drops some of the finished jobs that are out of bounds, and the tags of jobs of which nothing is left.
-- Keys: the partition. Arguments: the group.
-- Reply: {whether there may be more}.
local keys = require('queues/keys')
local meta = require('queues/meta')
local group, MOST_LOOKUPS = meta.open_group(KEYS[1], ARGV[1]), 200
local partition, has_more = group.partition, false

if partition.keeps_finished then
  require('script/server').allow_when_full()
  local kept = require('finished/kept')
  has_more = kept.drop_surplus(group) or kept.drop_surplus(keys.group(partition, ''))
end
if partition.has_tags and not has_more then
  has_more = require('finding/tags').check_due(partition, MOST_LOOKUPS)
  require('script/commit').run()
end
return { has_more and 1 or 0 }
