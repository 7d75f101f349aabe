-- Lists the next jobs that have a tag, newest first, or one job.
-- Keys: the partition. Arguments: as for finding/scan.lua, with an empty string for no cursor; then a tag, or else a
--   job's id, the lane and the id of its first entry, and what its handle says as a summary.
-- Reply: as for finding/scan.lua.
local budget = require('script/budget')
local keys = require('queues/keys')
local meta = require('queues/meta')
local places = require('lifecycle/places')
local rows = require('finding/rows')
local tags = require('finding/tags')
local partition, states, with_remains = meta.open(KEYS[1]), rows.states_in(ARGV[2]), ARGV[3] == '1'
local most, cursor, MOST_LOOKUPS = tonumber(ARGV[4]), ARGV[5] ~= '' and ARGV[5] or nil, 200

local groups = ARGV[1] ~= '' and { keys.group(partition, ARGV[1]) } or meta.groups_or_shared(partition)
if ARGV[7] then
  local wanted = places.wanted(unpack(ARGV, 6, 8))
  return { 0, {}, rows.of_job(groups, wanted, tags.summary_of(partition, wanted.id) or ARGV[9], states, with_remains) }
end

local found, most_jobs = {}, math.ceil(MOST_LOOKUPS / #groups)
for i, id in ipairs(tags.ids(partition, ARGV[6], cursor, most_jobs + 1)) do
  if i > most_jobs or #found >= most or budget.is_spent() then
    return { 0, { cursor }, found }
  end
  local summary = tags.summary_of(partition, id)
  local own = summary and rows.of_job(groups, tags.wanted(id, summary), summary, states, with_remains) or {}
  -- A job's rows stay together.
  if found[1] and #found + #own > most then
    return { 0, { cursor }, found }
  end
  for _, row in ipairs(own) do
    found[#found + 1] = row
  end
  cursor = id
end
return { 0, {}, found }
