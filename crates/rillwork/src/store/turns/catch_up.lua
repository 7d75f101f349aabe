-- Files some of a group's new entries, if its jobs take turns, for a caller that is about to put a job behind them.
-- Keys: the partition. Arguments: the group.
-- Reply: {whether more are left}.
local commit = require('script/commit')
local meta = require('queues/meta')
local mode = require('turns/mode')
local group = meta.open_group(KEYS[1], ARGV[1])

if meta.registered_at(group) == 0 or not mode.is_on(group)
  or (tonumber(redis.call('HGET', group.state, 'rewinding')) or 0) > require('script/clock').now() then
  return { 0 }
end
-- No worker has this name, so the next one to tidy removes the consumer.
local _, has_filed_all = require('turns/filing').run(group, '~filing')
commit.run()
return { has_filed_all and 0 or 1 }
