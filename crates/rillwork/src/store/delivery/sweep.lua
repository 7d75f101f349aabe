-- Reads one entry from each stream in turn until it has enough. XREADGROUP alone cannot bound the total.
-- Keys: a partition for each stream. Arguments: group; consumer; most entries; 1 to ask for a hint when a stream that
--   is empty now gains an entry; then a lane for each stream.
-- Reply: {how many streams were tried, {{stream number from 0, whether its group's gate is up, entry}...}}.
local budget = require('script/budget')
local entries = require('delivery/entries')
local keys = require('queues/keys')
local server = require('script/server')
local name, consumer, most, wants_hint = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4] == '1'
if wants_hint then
  server.allow_when_full()
end

local found, groups = {}, {}
for i, base in ipairs(KEYS) do
  -- The keys used here are the same in every format.
  local group = groups[base] or keys.group(keys.partition(base), name)
  local stream = keys.lane(group, tonumber(ARGV[4 + i]))
  local reply = redis.call('XREADGROUP', 'GROUP', name, consumer, 'COUNT', 1, 'STREAMS', stream, '>')
  groups[base] = group
  if reply then
    local entry = reply[1][2][1]
    found[#found + 1] = { i - 1, require('flow/gate').is_up(group) and 1 or 0, entry }
    budget.spend(entries.size_of(entry[2]))
    if #found == most or budget.is_spent() then
      return { i, found }
    end
  elseif wants_hint and not group.is_idle then
    group.is_idle = true
    require('delivery/hints').note_idle(group, consumer)
  end
end
return { #KEYS, found }
