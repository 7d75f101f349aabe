-- Includes: prelude, shared.
-- Lists the targets for which the outbox has rows. For one target, it drops the rows that have arrived and gives more.
-- Keys: the partition. Arguments: none; or a target, and maybe the id of the last row that has arrived.
-- Reply: {0, the targets}, or {0, the rows as entries}.
local targets = KEYS[1] .. 'outboxes'
if not ARGV[1] then
  return { 0, redis.call('SMEMBERS', targets) }
end

local outbox = KEYS[1] .. 'outbox:' .. ARGV[1]
if ARGV[2] then
  -- The stream stays when it is empty, since its ids must keep rising.
  local millis, sequence = split_id(ARGV[2])
  redis.call('XTRIM', outbox, 'MINID', string.format('%.0f-%.0f', millis, sequence + 1))
end
local rows = read_range(outbox, '-', '+', 250, MAX_BYTES)
if #rows == 0 then
  redis.call('SREM', targets, ARGV[1])
end
return { 0, rows }
