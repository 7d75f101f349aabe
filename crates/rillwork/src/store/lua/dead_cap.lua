-- Includes: prelude, shared, dead.
-- Sets or clears a group's cap on dead letters, and drops a batch of those above it.
-- Keys: the partition. Arguments: group; the cap, or nothing.
-- Reply: {how many were dropped}.
local group = group_of(KEYS[1], ARGV[1])
expect_type(group.dead, 'stream')
expect_type(group.dead_ids, 'hash')
expect_type(group.state, 'hash')
allow_when_full()
if ARGV[2] then
  redis.call('HSET', group.state, 'dead_cap', ARGV[2])
else
  redis.call('HDEL', group.state, 'dead_cap')
end
return { enforce_dead_cap(group, 500) }
