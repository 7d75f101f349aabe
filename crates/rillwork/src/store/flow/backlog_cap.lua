-- Sets, clears or reads the cap on a queue's backlog.
-- Keys: the first partition. Arguments: the cap, an empty string to clear it, or nothing.
-- Reply: {the cap, or -1}.
local commit = require('script/commit')
local meta = require('queues/meta')
local server = require('script/server')
local partition, wanted = meta.open(KEYS[1]), ARGV[1]

if not wanted then
  return { tonumber(redis.call('GET', partition.cap)) or -1 }
elseif wanted == '' then
  commit.write('DEL', partition.cap)
elseif partition.shards ~= '' then
  server.fail('SHARDED a queue with several shards cannot have a cap on its backlog')
else
  commit.write('SET', partition.cap, wanted)
  commit.write('HSET', partition.meta, 'scripted', 1)
end
commit.run()
return { tonumber(wanted) or -1 }
