-- Includes: prelude, shared.
-- Keys: the partition. Arguments: group; job id.
-- Reply: {0, a list of the one entry or of none}.
local group = group_of(KEYS[1], ARGV[1])
expect_type(group.dead, 'stream')
expect_type(group.dead_ids, 'hash')
local entry_id = redis.call('HGET', group.dead_ids, ARGV[2])
return { 0, entry_id and redis.call('XRANGE', group.dead, entry_id, entry_id) or {} }
