-- Lists the targets for which the outbox has rows. For one target, it drops the rows that have arrived and gives more.
-- Keys: the partition. Arguments: none; or a target, the most rows, and maybe the id of the last row that has arrived,
--   or `ask` to get that id from the target, if it is surely on this server.
-- Reply: {0, {{a number of rows, their target}...}}, or {0, the rows as entries}.
local entries = require('delivery/entries')
local keys = require('queues/keys')
local meta = require('queues/meta')
local partition, target = meta.open(KEYS[1]), ARGV[1]
local MOST_ROWS = 400

if not target then
  local lengths = {}
  for i, each in ipairs(redis.call('SMEMBERS', partition.outboxes)) do
    lengths[i] = { redis.call('XLEN', keys.outbox(partition, each)), each }
  end
  return { 0, lengths }
end

-- Each of these writes is whole by itself, and safe to repeat.
local outbox, arrived = keys.outbox(partition, target), ARGV[3]
if arrived == 'ask' then
  local there = keys.partition(target)
  arrived = redis.call('HGET', there.relayed, KEYS[1]) or redis.call('HGET', there.relayed_briefly, KEYS[1])
end
if arrived then
  -- The stream stays when it is empty, since its ids must keep rising.
  redis.call('XTRIM', outbox, 'MINID', entries.id_after(arrived))
end
if redis.call('XLEN', outbox) == 0 then
  redis.call('SREM', partition.outboxes, target)
end

-- A bundle counts for the rows in it, since they all have to arrive in one call.
local function share_of(fields)
  local kind, rows = (fields[2] or ''):byte(1, 2)
  return (kind == require('compose/outbox').BUNDLE and rows or 1) / MOST_ROWS
end
return { 0, (entries.range(outbox, '-', '+', tonumber(ARGV[2]), share_of)) }
