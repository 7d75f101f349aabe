-- Removes a worker from each partition on which it holds nothing. Deleting a consumer would discard what it holds.
-- Keys: the partitions. Arguments: group; consumer.
-- Reply: {on how many partitions it still holds jobs}.
local commit = require('script/commit')
local entries = require('delivery/entries')
local hints = require('delivery/hints')
local keys = require('queues/keys')
local lost = require('lease/lost')
local meta = require('queues/meta')
local server = require('script/server')
local name, consumer = ARGV[1], ARGV[2]

local holding = 0
for _, base in ipairs(KEYS) do
  local group, holds = server.unless_damaged(meta.open_group, base, name), false
  for lane = 1, group and group.partition.lanes_in_use or 0 do
    holds = holds or #(server.if_present('XPENDING', keys.lane(group, lane), name, '-', '+', 1, consumer) or {}) > 0
  end
  if holds then
    holding = holding + 1
  elseif group then
    commit.write('HDEL', group.workers, consumer)
    commit.write('HDEL', group.state, 'alone:' .. consumer)
    local others, was_lost = lost.read(group, consumer)
    if was_lost then
      commit.write('HSET', group.state, 'lost', lost.as_text(others))
    end
    if redis.call('EXISTS', group.idle) == 1 then
      commit.write('ZREM', group.idle, consumer)
    end
    for lane = 1, group.partition.lanes_in_use do
      if entries.reader(group, lane) then
        commit.write('XGROUP', 'DELCONSUMER', keys.lane(group, lane), name, consumer)
      end
    end
    -- The others may be waiting for a slot that this worker has freed, or have to take over its duty.
    hints.alert(group)
  end
end
commit.run()
return { holding }
