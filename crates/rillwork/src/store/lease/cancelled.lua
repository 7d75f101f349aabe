-- Lists a page of the group's running jobs that somebody has cancelled.
-- Keys: the partition. Arguments: group; consumer; the cursor, which starts at 0.
-- Reply: {0, the next cursor or 0 at the end, {{lane, entry id}...}}.
local meta = require('queues/meta')
local stopping = require('lifecycle/stopping')

local page, rows = redis.call('HSCAN', meta.open_group(KEYS[1], ARGV[1]).stopping, ARGV[3], 'COUNT', 1000), {}
for i = 2, #page[2], 2 do
  rows[#rows + 1] = { stopping.entry_in(page[2][i]) }
end
return { 0, page[1], rows }
