-- Fetches entries that were delivered to this consumer in a reply that it never got. That counts as no delivery.
-- Keys: the partition. Arguments: group; consumer; then for each entry: lane, entry id, deliveries.
-- Reply: {how many were looked at, whether the jobs must be handed back for admission, {{lane, deliveries, entry}...}}.
local budget = require('script/budget')
local entries = require('delivery/entries')
local gate = require('flow/gate')
local keys = require('queues/keys')
local meta = require('queues/meta')
local group, consumer = meta.open_group(KEYS[1], ARGV[1]), ARGV[2]

local seen, found = 0, {}
for i = 3, #ARGV, 3 do
  local lane, id, deliveries = tonumber(ARGV[i]), ARGV[i + 1], tonumber(ARGV[i + 2])
  local fields = entries.is_held_by(group, consumer, lane, id, deliveries)
    and entries.fields_at(keys.lane(group, lane), id)
  seen, found[#found + 1] = seen + 1, fields and { lane, deliveries, { id, fields } } or nil
  if budget.is_spent() then
    break
  end
end
return { seen, gate.must_readmit(group), found }
