-- Looks for a job's first entry in the next part of a range.
-- Keys: the partition. Arguments: the job's id as bytes; the lane; the start and the end of the range.
-- Reply: {1, the entry}; or {2, where to go on}; or {0} at the end of the range.
local entries = require('delivery/entries')
local header = require('lifecycle/header')
local keys = require('queues/keys')
local meta = require('queues/meta')

local page, is_whole = entries.range(keys.lane(meta.open_group(KEYS[1], ''), tonumber(ARGV[2])), ARGV[3], ARGV[4], 1000)
for _, entry in ipairs(page) do
  local job = header.job_in(entry[2])
  if job and job:sub(5, 20) == ARGV[1] then
    return { 1, entry }
  end
end
return is_whole and { 0 } or { 2, '(' .. page[#page][1] }
