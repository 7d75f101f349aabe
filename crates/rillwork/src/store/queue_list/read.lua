-- Keys: the list of queues.
-- Reply: {0, names}.
require('script/server').expect_type(KEYS[1], 'set')
return { 0, redis.call('SMEMBERS', KEYS[1]) }
