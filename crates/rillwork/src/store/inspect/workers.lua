-- Keys: the partition. Arguments: the group.
-- Reply: {0, {{lease, last heartbeat, since when heartbeats have had no gap, overdue attempts, whether it is alive,
--   name}...}}.
local meta = require('queues/meta')
local server = require('script/server')
local workers = require('lease/workers')
local group, rows = meta.open_group(KEYS[1], ARGV[1]), {}

server.expect_type(group.workers, 'hash')
for name, record in pairs(server.as_map(redis.call('HGETALL', group.workers))) do
  local it = workers.parse(record)
  rows[#rows + 1] = it and { it.lease, it.seen, it.since, it.overdue or 0, workers.is_alive(it) and 1 or 0, name }
end
return { 0, rows }
