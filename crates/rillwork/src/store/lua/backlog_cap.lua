-- Includes: prelude, shared.
-- Sets, clears or reads the cap on a queue's backlog.
-- Keys: the first partition. Arguments: the cap, an empty string to clear it, or nothing.
-- Reply: {the cap, or -1}.
local base, wanted = KEYS[1], ARGV[1]
if wanted == '' then
  redis.call('DEL', base .. 'cap')
elseif wanted and shard_list(base) ~= '' then
  fail('SHARDED a queue with several shards cannot have a cap on its backlog')
elseif wanted then
  allow_when_full()
  redis.call('SET', base .. 'cap', wanted)
  redis.call('HSET', base .. 'meta', 'scripted', 1)
end
return { tonumber(redis.call('GET', base .. 'cap')) or -1 }
