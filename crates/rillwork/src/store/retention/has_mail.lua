-- Keys: the partition. Arguments: a job's id.
-- Reply: {whether the job has mail}.
local keys = require('queues/keys')

return { redis.call('EXISTS', keys.mail({ partition = keys.partition(KEYS[1]), id = ARGV[1] })) }
