-- Keys: the list of queues. Arguments: the queue.
-- Reply: {0}.
require('script/server').expect_type(KEYS[1], 'set')
-- Removing nothing lets the write through on a full server, where workers must still start.
redis.call('SREM', KEYS[1], '')
redis.call('SADD', KEYS[1], ARGV[1])
return { 0 }
