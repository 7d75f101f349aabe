-- Includes: prelude, shared, limits.
-- Publishes a longer list of shards, unless the queue has changed since the new shards were made.
-- Keys: the first partition. Arguments: the old list; the new list; the groups, joined by spaces; the count of changes
--   to their controls.
-- Reply: {whether the list is now the new one}.
local base, meta = KEYS[1], KEYS[1] .. 'meta'
local obstacle = redis.call('EXISTS', base .. 'cap') == 1 and 'a cap on its backlog'
for _, name in ipairs(controlled_groups(base)) do
  local declared, override = unpack(redis.call('HMGET', group_of(base, name).state, 'limits', 'override'))
  obstacle = obstacle or unshardable(declared) or unshardable(override)
end
if obstacle then
  fail('SHARDED a queue with ' .. obstacle .. ' cannot have several shards')
end

local controls = redis.call('HGET', meta, 'controls') or '0'
if shard_list(base) == ARGV[1] and table.concat(registered(base), ' ') == ARGV[3] and controls == ARGV[4] then
  allow_when_full()
  redis.call('HSET', meta, 'shards', ARGV[2])
end
return { shard_list(base) == ARGV[2] and 1 or 0 }
