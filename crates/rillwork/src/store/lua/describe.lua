-- Includes: prelude, shared.
-- Keys: the partition.
-- Reply: {whether it exists, the registered groups, the list of shards}.
local meta = KEYS[1] .. 'meta'
expect_type(meta, 'hash')
return { redis.call('EXISTS', meta), registered(KEYS[1]), shard_list(KEYS[1]) }
