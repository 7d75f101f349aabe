-- Reads a job's log.
-- Keys: the partition. Arguments: the group, or an empty string for the primary one; the job's id.
-- Reply: {0, the events of each attempt}.
local keys = require('queues/keys')
local meta = require('queues/meta')
local partition = meta.open(KEYS[1])
local group = keys.group(partition, ARGV[1] == '' and partition.primary or ARGV[1])

return { 0, redis.call('HVALS', keys.log(group, ARGV[2])) }
