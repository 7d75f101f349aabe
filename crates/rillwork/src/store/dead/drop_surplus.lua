-- Drops a batch of the dead letters above a group's cap.
-- Keys: the partition. Arguments: the group.
-- Reply: {how many were dropped}.
local commit = require('script/commit')
local letters = require('dead/letters')
local meta = require('queues/meta')
local server = require('script/server')
local group = meta.open_group(KEYS[1], ARGV[1])

server.expect_type(group.dead, 'stream')
server.expect_type(group.dead_ids, 'hash')
local dropped = letters.enforce_cap(group)
commit.run()
return { dropped }
