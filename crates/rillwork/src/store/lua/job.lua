-- Includes: prelude, shared, header, places.
-- Fetches a job that is unfinished or dead.
-- Keys: the partition. Arguments: the group, or an empty string for any, the primary one first; the job's id; the lane
--   and the id of its first entry, which may be empty.
-- Reply: {the lane, the entry}; or {0, the job} if it is on no stream; or {-1} if only its record is left; or {-2}.
local base, id = KEYS[1], ARGV[2]
local names = ARGV[1] == '' and { primary_of(base), unpack(registered(base)) } or { ARGV[1] }
local records = { base .. 'job:' .. id }

for _, name in ipairs(names) do
  local group = group_of(base, name)
  local place, letter_id = locate(group, id, tonumber(ARGV[3]), ARGV[4]), redis.call('HGET', group.dead_ids, id)
  local job = place and place.job or (letter_id and as_map(fields_at(group.dead, letter_id) or {}).job)
  if place and place.entry_id then
    return { place.lane, { place.entry_id, fields_at(group.lanes[place.lane], place.entry_id) } }
  elseif job then
    return { 0, job }
  end
  records[#records + 1] = group.own .. 'job:' .. id
end
return { redis.call('EXISTS', unpack(records)) > 0 and -1 or -2 }
