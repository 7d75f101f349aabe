-- Makes the next check of each workflow's children urgent, where it would come after seconds.
-- Arguments: the queue's base.
local base = ARGV[1]
for _, id in ipairs(redis.call('ZRANGE', base .. 'workflows', 0, -1)) do
  redis.call('ZADD', base .. 'workflows', 0, id)
  redis.call('HSET', base .. 'workflow:' .. id, 'check_at', '0')
end
