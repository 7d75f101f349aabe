-- Includes: prelude, shared.
-- Notes that a worker is about to run one job and nothing else, so that its death can be blamed on that job.
-- Keys: the partition. Arguments: group; consumer; lane; entry id; deliveries.
-- Reply: {whether the worker still holds the job}.
local group, consumer, lane, id = group_of(KEYS[1], ARGV[1]), ARGV[2], ARGV[3], ARGV[4]
if not owns(group.lanes[tonumber(lane)], group.name, consumer, id, ARGV[5]) then
  return { 0 }
end
allow_when_full()
redis.call('HSET', group.state, 'alone:' .. consumer, lane .. ' ' .. id)
return { 1 }
