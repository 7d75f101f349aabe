-- Includes: prelude, shared.
-- Fetches entries that were delivered to this consumer in a reply that it never got. That counts as no delivery.
-- Keys: the partition. Arguments: group; consumer; then for each entry: lane, entry id, deliveries.
-- Reply: {how many were looked at, whether the jobs must be handed back for admission, {{lane, deliveries, entry}...}}.
local group, consumer = group_of(KEYS[1], ARGV[1]), ARGV[2]
local seen, found, bytes = 0, {}, 0
for i = 3, #ARGV, 3 do
  local lane, id, deliveries = tonumber(ARGV[i]), ARGV[i + 1], tonumber(ARGV[i + 2])
  local stream = group.lanes[lane]
  local fields = owns(stream, group.name, consumer, id, deliveries) and fields_at(stream, id)
  seen = seen + 1
  if fields then
    found[#found + 1], bytes = { lane, deliveries, { id, fields } }, bytes + size_of(fields)
    if bytes >= MAX_BYTES then
      break
    end
  end
end
return { seen, must_readmit(group), found }
