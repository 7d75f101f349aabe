-- Keys: the list of queues. Arguments: the queue.
-- Reply: {0}.
require('script/server').expect_type(KEYS[1], 'set')
-- A first write that removes nothing lets the next through on a server at its memory limit, where workers must still
-- start.
redis.call('SREM', KEYS[1], '')
redis.call('SADD', KEYS[1], ARGV[1])
return { 0 }
