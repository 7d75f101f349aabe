-- Includes: prelude, shared, header, places.
-- Fetches a job that is unfinished or dead. With a time, it also searches for one whose first entry is not known: in
-- every group, and among a bounded number of the entries from around that time.
-- Keys: the partition. Arguments: the group, or an empty string for the primary one; the job's id; the lane and the id
--   of its first entry, which may be empty; and maybe the time.
-- Reply: {the lane, the entry}; or {0, the job} if it is on no stream; or {-1} if only its record is left; or {-2}.
local base, id, time = KEYS[1], ARGV[2], tonumber(ARGV[5])
local names = { ARGV[1] == '' and primary_of(base) or ARGV[1], unpack(time and registered(base) or {}) }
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
if not time then
  return { -2 }
end

-- An id has the producer's estimate of the server's time, which is seldom ahead by much.
local lanes = lanes_in_use(group_of(base, ''))
for _, early in ipairs({ 2, 2000 }) do
  for lane = FIRST, #lanes, 2 do
    local from = string.format('%.0f', math.max(0, time - early))
    for _, entry in ipairs((read_range(lanes[lane], from, '+', 1000, MAX_BYTES / 2))) do
      local job = job_in(entry[2])
      if job and id_of(job) == id then
        return { lane, entry }
      end
    end
  end
end
return { redis.call('EXISTS', unpack(records)) > 0 and -1 or -2 }
