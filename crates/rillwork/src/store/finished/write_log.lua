-- Stores what an attempt has logged so far, if the worker still holds the job.
-- Keys: the partition. Arguments: group; consumer; lane; entry id; deliveries; job id; the attempt's name; its events.
-- Reply: {0}.
local entries = require('delivery/entries')
local meta = require('queues/meta')
local group = meta.open_group(KEYS[1], ARGV[1])

if entries.is_held_by(group, ARGV[2], tonumber(ARGV[3]), ARGV[4], ARGV[5]) then
  require('finished/logs').write(group, ARGV[6], ARGV[7], ARGV[8])
  require('script/commit').run()
end
return { 0 }
