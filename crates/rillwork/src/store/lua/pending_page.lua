-- Includes: prelude, shared.
-- Keys: the partition. Arguments: group; lane; range start; most rows; least idle time; and maybe a consumer.
-- Reply: {whether the lane's end was reached, {{idle time, deliveries, consumer, entry}...}}.
local group, most = group_of(KEYS[1], ARGV[1]), tonumber(ARGV[4])
local stream = group.lanes[tonumber(ARGV[2])]
expect_type(stream, 'stream')
local pending = if_present('XPENDING', stream, group.name, 'IDLE', ARGV[5], ARGV[3], '+', most, unpack(ARGV, 6)) or {}
local rows, bytes = {}, 0
for i, row in ipairs(pending) do
  local fields = fields_at(stream, row[1]) or {}
  rows[i], bytes = { row[3], row[4], row[2], { row[1], fields } }, bytes + size_of(fields)
  if bytes >= MAX_BYTES then
    return { 0, rows }
  end
end
return { #rows < most and 1 or 0, rows }
