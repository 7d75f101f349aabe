-- Keys: the partition. Arguments: the group.
-- Reply: {how many newcomers it has: see lease/workers.lua}.
local meta = require('queues/meta')
local workers = require('lease/workers')

return { #workers.newcomers(meta.open_group(KEYS[1], ARGV[1])) }
