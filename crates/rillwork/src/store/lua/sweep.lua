-- Includes: prelude, shared.
-- Reads one entry from each stream in turn until it has enough. XREADGROUP alone cannot bound the total.
-- Keys: a partition for each stream. Arguments: group; consumer; most entries; 1 to ask for a hint when a stream that
--   is empty now gains an entry; then a lane for each stream.
-- Reply: {how many streams were tried, {{stream number from 0, whether its group's gate is up, entry}...}}.
local name, consumer, most, wants_hint = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4] == '1'
if wants_hint then
  allow_when_full()
end

local found, bytes = {}, 0
for i, base in ipairs(KEYS) do
  local group = group_of(base, name)
  local stream = group.lanes[tonumber(ARGV[4 + i])]
  local reply = redis.call('XREADGROUP', 'GROUP', name, consumer, 'COUNT', 1, 'STREAMS', stream, '>')
  if reply then
    local entry = reply[1][2][1]
    found[#found + 1], bytes = { i - 1, redis.call('EXISTS', group.gate), entry }, bytes + size_of(entry[2])
    if #found == most or bytes >= MAX_BYTES then
      return { i, found }
    end
  elseif wants_hint then
    ask_for_hint(base)
  end
end
return { #KEYS, found }
