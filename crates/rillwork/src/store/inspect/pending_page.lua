-- Keys: the partition. Arguments: group; lane; range start; most rows; least idle time; and maybe a consumer.
-- Reply: {whether the lane's end was reached, {{idle time, deliveries, consumer, entry}...}}.
local budget = require('script/budget')
local entries = require('delivery/entries')
local keys = require('queues/keys')
local meta = require('queues/meta')
local server = require('script/server')
local group, most = meta.open_group(KEYS[1], ARGV[1]), tonumber(ARGV[4])
local stream, rows = keys.lane(group, tonumber(ARGV[2])), {}

server.expect_type(stream, 'stream')
local pending = server.if_present('XPENDING', stream, group.name, 'IDLE', ARGV[5], ARGV[3], '+', most, unpack(ARGV, 6))
for i, row in ipairs(pending or {}) do
  rows[i] = { row[3], row[4], row[2], { row[1], entries.fields_at(stream, row[1]) or {} } }
  if budget.is_spent() then
    return { 0, rows }
  end
end
return { #rows < most and 1 or 0, rows }
