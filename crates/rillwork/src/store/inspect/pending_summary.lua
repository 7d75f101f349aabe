-- Keys: the partition. Arguments: the group.
-- Reply: {0, {{count, consumer}...}}, with a consumer once for each lane.
local keys = require('queues/keys')
local meta = require('queues/meta')
local server = require('script/server')
local group, rows = meta.open_group(KEYS[1], ARGV[1]), {}

for lane = 1, group.partition.lanes_in_use do
  server.expect_type(keys.lane(group, lane), 'stream')
  for _, row in ipairs((server.if_present('XPENDING', keys.lane(group, lane), group.name) or {})[4] or {}) do
    rows[#rows + 1] = { tonumber(row[2]), row[1] }
  end
end
return { 0, rows }
