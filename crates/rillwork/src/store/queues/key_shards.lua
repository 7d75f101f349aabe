-- Fixes for good, at the first job with a key, over how many shards keys are spread.
-- Keys: the first partition. Arguments: how many shards the caller knows of.
-- Reply: {that number, 0 if the queue is not declared, or -1 if its shards are on their way}.
local commit = require('script/commit')
local meta = require('queues/meta')
local partition = meta.open(KEYS[1])

local shards = 1 + select(2, partition.shards:gsub('%d+', ''))
-- After a loss of data the first shard is back before the others, and clients still spread keys over all of them.
if not partition.exists or shards < tonumber(ARGV[1]) then
  return { 0 }
end
local fixed = meta.fields(partition).key_shards
if not fixed and meta.is_growing(partition) then
  return { -1 }
end
commit.write('HSETNX', partition.meta, 'key_shards', shards)
commit.run()
return { tonumber(fixed) or shards }
