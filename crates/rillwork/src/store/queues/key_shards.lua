-- Fixes for good, at the first job with a key, over how many shards keys are spread.
-- Keys: the first partition. Arguments: how many shards the caller knows of.
-- Reply: {that number, or 0 if the queue is not declared}.
local commit = require('script/commit')
local meta = require('queues/meta')
local partition = meta.open(KEYS[1])

local function count(later_shards)
  return 1 + select(2, later_shards:gsub('%d+', ''))
end

local shards, planned = count(partition.shards), count(meta.planned_shards(partition))
-- After a loss of data the first shard is back before the others, and clients still spread keys over all of them.
if not partition.exists or shards < tonumber(ARGV[1]) then
  return { 0 }
end
local fixed = meta.fields(partition).key_shards
if not fixed and planned > shards then
  -- It is not fixed yet, since the shards may still be refused. The caller finds that it lacks some, and adds them.
  return { planned }
end
commit.write('HSETNX', partition.meta, 'key_shards', shards)
commit.run()
return { tonumber(fixed) or shards }
