-- Keys: the partition. Arguments: group; range start; range end; most letters.
-- Reply: {whether the range's end was reached, the entries, the id of the newest letter as a list}.
local entries = require('delivery/entries')
local meta = require('queues/meta')
local server = require('script/server')
local dead = meta.open_group(KEYS[1], ARGV[1]).dead

server.expect_type(dead, 'stream')
local page, is_whole = entries.range(dead, ARGV[2], ARGV[3], tonumber(ARGV[4]))
local newest = ARGV[3] == '+' and redis.call('XREVRANGE', dead, '+', '-', 'COUNT', 1)[1]
return { is_whole and 1 or 0, page, { newest and newest[1] or nil } }
