-- Lists the next jobs of a partition.
-- Keys: the partition. Arguments: a group or an empty string; the states that are wanted, joined by spaces, or an empty
--   string; 1 to include what is left of jobs that have ended; most rows; maybe a cursor.
-- Reply: {0, the next cursor as a list that is empty at the end, the rows as in finding/rows.lua}.
local budget = require('script/budget')
local meta = require('queues/meta')
local rows = require('finding/rows')
local sources = require('finding/sources')
local partition, states, most = meta.open(KEYS[1]), rows.states_in(ARGV[2]), tonumber(ARGV[4])
local start, within = (ARGV[5] or ''):match('^(%S*) ?(.*)$')
local MOST_SOURCES, MOST_READ = 50, 250

local found, visited, read = {}, 0, 0
for _, source in ipairs(sources.for_scan(partition, ARGV[1], states, ARGV[3] == '1')) do
  if source.name >= start then
    if #found >= most or read >= MOST_READ or visited == MOST_SOURCES or budget.is_spent() then
      return { 0, { source.name }, found }
    end
    local cursor = source.name == start and within ~= '' and within or nil
    local locations, rest = source.row:list(source.group, cursor, most - #found, states)
    for _, at in ipairs(locations) do
      found[#found + 1] = (not states or states[at.state]) and rows.of_location(source.group, at) or nil
    end
    if rest then
      return { 0, { source.name .. ' ' .. rest }, found }
    end
    visited, read = visited + 1, read + #locations
  end
end
return { 0, {}, found }
