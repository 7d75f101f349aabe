-- Includes: prelude, shared.
-- Lists the targets for which the outbox has rows. For one target, it drops the rows that have arrived and gives more.
-- Keys: the partition. Arguments: none; or a target, the most rows, and maybe the id of the last row that has arrived.
-- Reply: {0, {{a number of rows, their target}...}}, or {0, the rows as entries}.
local targets = KEYS[1] .. 'outboxes'
if not ARGV[1] then
  local lengths = {}
  for i, target in ipairs(redis.call('SMEMBERS', targets)) do
    lengths[i] = { redis.call('XLEN', KEYS[1] .. 'outbox:' .. target), target }
  end
  return { 0, lengths }
end

local outbox = KEYS[1] .. 'outbox:' .. ARGV[1]
if ARGV[3] then
  -- The stream stays when it is empty, since its ids must keep rising.
  local millis, sequence = split_id(ARGV[3])
  redis.call('XTRIM', outbox, 'MINID', string.format('%.0f-%.0f', millis, sequence + 1))
end
if redis.call('XLEN', outbox) == 0 then
  redis.call('SREM', targets, ARGV[1])
end
return { 0, (read_range(outbox, '-', '+', tonumber(ARGV[2]), MAX_BYTES)) }
