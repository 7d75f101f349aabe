-- Includes: prelude.
-- Keys: the list of queues.
-- Reply: {0, names}.
return { 0, redis.call('SMEMBERS', KEYS[1]) }
