-- Includes: prelude.
-- Keys: the list of queues.
-- Reply: {0, names}.
expect_type(KEYS[1], 'set')
return { 0, redis.call('SMEMBERS', KEYS[1]) }
