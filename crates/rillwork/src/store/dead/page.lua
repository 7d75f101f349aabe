-- Keys: the partition. Arguments: group; range start; range end, which is `-` to go backwards; most letters.
-- Reply: {whether the range's end was reached, the entries, the id of the newest letter as a list}.
local entries = require('delivery/entries')
local meta = require('queues/meta')
local server = require('script/server')
local dead = meta.open_group(KEYS[1], ARGV[1]).dead

server.expect_type(dead, 'stream')
local range = ARGV[3] == '-' and entries.range_backwards or entries.range
local page, is_whole = range(dead, ARGV[2], ARGV[3], tonumber(ARGV[4]))
local newest = ARGV[3] == '+' and redis.call('XREVRANGE', dead, '+', '-', 'COUNT', 1)[1]
return { is_whole and 1 or 0, page, { newest and newest[1] or nil } }
