-- Takes one step of the sweep that follows a change of the primary group: see queues/handover.lua.
-- Keys: the partition. Arguments: a group, which may never have been primary; the cursor, which starts at 1.
-- Reply: {0, the next cursor as a list that is empty at the end}.
local commit = require('script/commit')
local handover = require('queues/handover')
local meta = require('queues/meta')

local cursor = handover.sweep(meta.open_group(KEYS[1], ARGV[1]), ARGV[2], false)
commit.run()
return { 0, { cursor } }
