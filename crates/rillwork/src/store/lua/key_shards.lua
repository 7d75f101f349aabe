-- Includes: prelude, shared.
-- Fixes for good, at the first job with a key, over how many shards keys are spread.
-- Keys: the first partition. Arguments: how many shards the caller knows of.
-- Reply: {that number, or 0 if the queue is not declared}.
local meta = KEYS[1] .. 'meta'
local shards = 1 + select(2, shard_list(KEYS[1]):gsub('%d+', ''))
-- After a loss of data the first shard is back before the others, and clients still spread keys over all of them.
if redis.call('EXISTS', meta) == 0 or shards < tonumber(ARGV[1]) then
  return { 0 }
end
allow_when_full()
redis.call('HSETNX', meta, 'key_shards', shards)
return { tonumber(redis.call('HGET', meta, 'key_shards')) }
