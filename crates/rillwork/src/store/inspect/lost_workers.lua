-- Lists the workers that were removed for their silence, and have not come back.
-- Keys: the partition. Arguments: the group.
-- Reply: as that of `inspect/workers`.
local lost = require('lease/lost')
local meta = require('queues/meta')
local server = require('script/server')
local workers = require('lease/workers')
local group, rows = meta.open_group(KEYS[1], ARGV[1]), {}

server.expect_type(group.state, 'hash')
server.expect_type(group.workers, 'hash')
for _, it in ipairs((lost.read(group))) do
  rows[#rows + 1] = not workers.read(group, it.name) and { it.lease, it.seen, it.since, 0, 0, it.name } or nil
end
return { 0, rows }
