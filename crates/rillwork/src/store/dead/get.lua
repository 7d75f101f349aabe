-- Keys: the partition. Arguments: group; job id.
-- Reply: {0, a list of the one entry or of none}.
local letters = require('dead/letters')
local meta = require('queues/meta')
local server = require('script/server')
local group = meta.open_group(KEYS[1], ARGV[1])

server.expect_type(group.dead, 'stream')
server.expect_type(group.dead_ids, 'hash')
local letter = letters:locate(group, { id = ARGV[2] })
return { 0, { letter and { letter.entry_id, letter.fields } } }
