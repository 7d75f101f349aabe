-- Includes: prelude, shared.
-- Changes a queue's retention or its primary group, and reads them. The first partition is changed before the others.
-- Keys: the partition. Arguments: any number of changes, each `retention` or `primary` and a value.
-- Reply: {the retention, the primary group, the list of shards}.
local base, meta = KEYS[1], KEYS[1] .. 'meta'
expect_type(meta, 'hash')
for i = 1, #ARGV, 2 do
  if redis.call('EXISTS', meta) == 1 and (ARGV[i] ~= 'primary' or registered_at(base, ARGV[i + 1]) > 0) then
    allow_when_full()
    redis.call('HSET', meta, ARGV[i], ARGV[i + 1])
    redis.call('HINCRBY', meta, 'controls', 1)
  end
end
return { tonumber(redis.call('HGET', meta, 'retention')) or 0, primary_of(base), shard_list(base) }
