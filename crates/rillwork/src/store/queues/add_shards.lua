-- Publishes a longer list of shards, unless the queue has changed since the new shards were made.
-- Keys: the first partition. Arguments: the old list; the new list; the groups, joined by spaces; the count of changes
--   to their settings.
-- Reply: {whether the list is now the new one}.
local commit = require('script/commit')
local keys = require('queues/keys')
local limits = require('flow/limits')
local meta = require('queues/meta')
local server = require('script/server')
local partition = meta.open(KEYS[1])

local obstacle = redis.call('EXISTS', partition.cap) == 1 and 'a cap on its backlog'
for _, name in ipairs(meta.configured_groups(partition)) do
  local declared, override = unpack(redis.call('HMGET', keys.group(partition, name).state, 'limits', 'override'))
  obstacle = obstacle or limits.unshardable(declared) or limits.unshardable(override)
end
if obstacle then
  if meta.planned_shards(partition) ~= '' then
    commit.write('HSET', partition.meta, 'planned_shards', '')
    commit.run()
  end
  server.fail('SHARDED a queue with ' .. obstacle .. ' cannot have several shards')
end

local groups, changes = table.concat((meta.groups(partition)), ' '), meta.fields(partition).controls or '0'
if partition.shards == ARGV[1] and groups == ARGV[3] and changes == ARGV[4] then
  commit.write('HSET', partition.meta, 'shards', ARGV[2])
  commit.run()
  return { 1 }
end
return { partition.shards == ARGV[2] and 1 or 0 }
