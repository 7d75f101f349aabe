-- Reads or writes one field of a running job's record, if the worker still holds the job.
-- Keys: the partition. Arguments: group; consumer; lane; entry id; deliveries; job id; field; and maybe its value.
-- Reply: {whether the worker holds the job, the field's value as a list when reading}.
local entries = require('delivery/entries')
local keys = require('queues/keys')
local meta = require('queues/meta')
local group, field, value = meta.open_group(KEYS[1], ARGV[1]), ARGV[7], ARGV[8]

if not entries.is_held_by(group, ARGV[2], tonumber(ARGV[3]), ARGV[4], ARGV[5]) then
  return { 0, {} }
end
local record = keys.record(group, ARGV[6])
if not value then
  return { 1, { redis.call('HGET', record, field) or nil } }
end
-- It is written even on a full server: the step has happened, and forgetting that could repeat it.
local commit = require('script/commit')
commit.write('HSET', record, field, value)
commit.write('PEXPIRE', record, require('lifecycle/records').KEEP_NOTES)
commit.run()
return { 1, {} }
