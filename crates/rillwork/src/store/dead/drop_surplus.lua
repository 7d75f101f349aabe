-- Drops a batch of the dead letters above a group's cap.
-- Keys: the partition. Arguments: the group.
-- Reply: {how many were dropped}.
local commit = require('script/commit')
local letters = require('dead/letters')
local meta = require('queues/meta')

local dropped = letters.enforce_cap(meta.open_group(KEYS[1], ARGV[1]))
commit.run()
return { dropped }
