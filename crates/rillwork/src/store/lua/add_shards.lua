-- Includes: prelude, shared.
-- Publishes a longer list of shards, unless the list or the groups have changed since the new shards were made.
-- Keys: the first partition. Arguments: the old list; the new list; the groups, joined by spaces.
-- Reply: {whether the list is now the new one}.
local base = KEYS[1]
if shard_list(base) == ARGV[1] and table.concat(registered(base), ' ') == ARGV[3] then
  allow_when_full()
  redis.call('HSET', base .. 'meta', 'shards', ARGV[2])
end
return { shard_list(base) == ARGV[2] and 1 or 0 }
