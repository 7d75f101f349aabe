-- Keys: the list of queues. Arguments: the queue.
-- Reply: {0}.
require('script/server').expect_type(KEYS[1], 'set')
redis.call('SREM', KEYS[1], ARGV[1])
return { 0 }
