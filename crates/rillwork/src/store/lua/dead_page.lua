-- Includes: prelude, shared.
-- Keys: the partition. Arguments: group; range start; range end; most letters.
-- Reply: {whether the range's end was reached, the entries, the id of the newest letter as a list}.
local dead = group_of(KEYS[1], ARGV[1]).dead
expect_type(dead, 'stream')
local entries, _, whole = read_range(dead, ARGV[2], ARGV[3], tonumber(ARGV[4]), MAX_BYTES)
local newest = ARGV[3] == '+' and redis.call('XREVRANGE', dead, '+', '-', 'COUNT', 1)[1]
return { whole and 1 or 0, entries, { newest and newest[1] or nil } }
