-- Fetches a job that is unfinished, dead, or kept since it has finished.
-- Keys: the partition. Arguments: the group, or an empty string for any, the primary one first; the job's id; the lane
--   and the id of its first entry, which may be empty.
-- Reply: {the lane, the entry}; or {0, the job} if it is on no stream; or {-1} if only its record is left; or {-2}.
local entries = require('delivery/entries')
local keys = require('queues/keys')
local letters = require('dead/letters')
local meta = require('queues/meta')
local places = require('lifecycle/places')
local server = require('script/server')
local partition, wanted = meta.open(KEYS[1]), places.wanted(unpack(ARGV, 2))

local finished
local has_record = redis.call('EXISTS', keys.record(keys.group(partition, ''), wanted.id)) == 1
for _, name in ipairs(ARGV[1] == '' and { partition.primary, unpack((meta.groups(partition))) } or { ARGV[1] }) do
  local group = keys.group(partition, name)
  local at = places.find(group, wanted) or letters:locate(group, wanted)
  local kept = not at and require('finished/kept').find(group, wanted.id)
  finished = finished or kept and kept.job ~= '' and kept.job
  if at and at.lane then
    return { at.lane, { at.entry_id, entries.fields_at(keys.lane(group, at.lane), at.entry_id) } }
  elseif at then
    return { 0, at.job or server.as_map(at.fields).job or '' }
  end
  has_record = has_record or redis.call('EXISTS', keys.record(group, wanted.id)) == 1
end
return finished and { 0, finished } or { has_record and -1 or -2 }
