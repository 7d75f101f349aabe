-- Notes that a worker is about to run one job and nothing else, so that its death can be blamed on that job.
-- Keys: the partition. Arguments: group; consumer; lane; entry id; deliveries.
-- Reply: {whether the worker still holds the job}.
local commit = require('script/commit')
local entries = require('delivery/entries')
local meta = require('queues/meta')
local group, consumer, lane, id = meta.open_group(KEYS[1], ARGV[1]), ARGV[2], ARGV[3], ARGV[4]

if not entries.is_held_by(group, consumer, tonumber(lane), id, ARGV[5]) then
  return { 0 }
end
commit.write('HSET', group.state, 'alone:' .. consumer, lane .. ' ' .. id)
commit.run()
return { 1 }
