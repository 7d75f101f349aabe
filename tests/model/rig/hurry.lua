-- Makes a group's workers tidy up and take over abandoned jobs at once, where they would wait for seconds.
-- Arguments: the queue's base; the group.
local base, group = ARGV[1], ARGV[2]
local own = base .. 'group:' .. group .. ':'

-- A worker takes nothing over until its heartbeats have had no gap for a while.
local workers = redis.call('HGETALL', own .. 'workers')
for i = 1, #workers, 2 do
  redis.call('HSET', own .. 'workers', workers[i], (workers[i + 1]:gsub('^(%d+ %d+) %d+', '%1 1')))
end
redis.call('HDEL', own .. 'state', 'tidied')
redis.call('HDEL', base .. 'meta', 'tidied')
redis.call('SPUBLISH', base .. 'hints', 'control ' .. group)
