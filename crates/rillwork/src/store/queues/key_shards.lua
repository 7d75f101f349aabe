-- Fixes for good, at the first job with a key, over how many shards keys are spread.
-- Keys: the first partition. Arguments: how many shards the caller knows of.
-- Reply: {that number, or 0 if the queue is not declared}.
local commit = require('script/commit')
local meta = require('queues/meta')
local partition = meta.open(KEYS[1])

local shards = 1 + select(2, partition.shards:gsub('%d+', ''))
-- After a loss of data the first shard is back before the others, and clients still spread keys over all of them.
if not partition.exists or shards < tonumber(ARGV[1]) then
  return { 0 }
end
local fixed = tonumber(redis.call('HGET', partition.meta, 'key_shards'))
commit.write('HSETNX', partition.meta, 'key_shards', shards)
commit.run()
return { fixed or shards }
