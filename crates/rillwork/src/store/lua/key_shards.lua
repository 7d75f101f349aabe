-- Includes: prelude, shared.
-- Fixes for good, at the first job with a key, over how many shards keys are spread.
-- Keys: the first partition.
-- Reply: {that number, or 0 if the queue is not declared}.
local meta = KEYS[1] .. 'meta'
if redis.call('EXISTS', meta) == 0 then
  return { 0 }
end
allow_when_full()
redis.call('HSETNX', meta, 'key_shards', 1 + select(2, shard_list(KEYS[1]):gsub('%d+', '')))
return { tonumber(redis.call('HGET', meta, 'key_shards')) }
