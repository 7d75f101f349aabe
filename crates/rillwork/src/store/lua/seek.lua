-- Includes: prelude, shared, header.
-- Looks for a job's first entry in the next part of a range.
-- Keys: the partition. Arguments: the job's id as bytes; the lane; the start and the end of the range.
-- Reply: {1, the entry}; or {2, where to go on}; or {0} at the end of the range.
local stream = group_of(KEYS[1], '').lanes[tonumber(ARGV[2])]
local entries, _, saw_all = read_range(stream, ARGV[3], ARGV[4], 1000, MAX_BYTES)
for _, entry in ipairs(entries) do
  local job = job_in(entry[2])
  if job and job:sub(5, 20) == ARGV[1] then
    return { 1, entry }
  end
end
return saw_all and { 0 } or { 2, '(' .. entries[#entries][1] }
