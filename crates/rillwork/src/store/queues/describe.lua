-- Keys: the partition.
-- Reply: its layout, after whether it exists.
local meta = require('queues/meta')
local partition = meta.open(KEYS[1])
return meta.layout(partition, partition.exists and 1 or 0)
