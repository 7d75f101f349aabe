-- Includes: prelude, shared.
-- Creates a partition, and registers groups on it. A new group starts at the oldest entry kept.
-- Keys: the partition. Arguments: the groups.
-- Reply: {how many groups are new, the registered groups, the list of shards}.
local base = KEYS[1]
local meta = base .. 'meta'
expect_type(meta, 'hash')
expect_schedule(delayed_of(base))
local format = redis.call('HGET', meta, 'format')
if format and format ~= '1' then
  fail('FORMAT the queue is stored in format ' .. format .. ', and this release reads format 1')
end

allow_when_full()
redis.call('HSETNX', meta, 'format', 1)
local added = 0
for _, name in ipairs(ARGV) do
  local group = group_of(base, name)
  expect_schedule(group.retry)
  expect_type(group.dead, 'stream')
  for _, key in ipairs({ group.dead_ids, group.workers, group.state }) do
    expect_type(key, 'hash')
  end
  for _, stream in ipairs(group.lanes) do
    if not groups_on(stream)[name] then
      redis.call('XGROUP', 'CREATE', stream, name, '0', 'MKSTREAM')
    end
  end
  added = added + redis.call('HSETNX', meta, 'group:' .. name, now())
  redis.call('HSETNX', meta, 'primary', name)
end
return { added, registered(base), shard_list(base) }
