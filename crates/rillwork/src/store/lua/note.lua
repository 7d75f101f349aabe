-- Includes: prelude, shared, header, places, limits, keyed, ending.
-- Reads or writes one field of a running job's record, if the worker still holds the job.
-- Keys: the partition. Arguments: group; consumer; lane; entry id; deliveries; job id; field; and maybe its value.
-- Reply: {whether the worker holds the job, the field's value as a list when reading}.
local group, field, value = group_of(KEYS[1], ARGV[1]), ARGV[7], ARGV[8]
if not owns(group.lanes[tonumber(ARGV[3])], group.name, ARGV[2], ARGV[4], ARGV[5]) then
  return { 0, {} }
end
local record = record_of(group, ARGV[6])
if not value then
  return { 1, { redis.call('HGET', record, field) or nil } }
end
-- The step has happened, and forgetting that could repeat it.
allow_when_full()
redis.call('HSET', record, field, value)
redis.call('PEXPIRE', record, KEEP_NOTES)
return { 1, {} }
