-- Includes: prelude, shared.
-- Takes items off a list in a way that survives the caller: they wait in a stream, whose ids let relay.lua add each to
-- its queue once.
-- Keys: the list; that stream; the list of items set aside.
-- Arguments: `LPOP` or `RPOP`, to take items unless earlier ones are still waiting; or the id of the last item that has
--   been dealt with, and the ids of those to set aside.
-- Reply: {how many items are on the list or waiting, the waiting items as entries}.
local list, staged, rejected = unpack(KEYS)
local MOST = 250
local found = redis.call('TYPE', list).ok
if found ~= 'list' and found ~= 'none' then
  fail('WRONGTYPE the key ' .. list .. ' holds a ' .. found .. ', not a list')
end
expect_type(staged, 'stream')
expect_type(rejected, 'list')

local function items_left()
  return redis.call('LLEN', list) + redis.call('XLEN', staged)
end

local pop = ARGV[1]:match('^[LR]POP$')
if not pop then
  for i = 2, #ARGV do
    local fields = fields_at(staged, ARGV[i])
    if fields then
      redis.call('RPUSH', rejected, fields[2])
    end
  end
  local millis, sequence = split_id(ARGV[1])
  redis.call('XTRIM', staged, 'MINID', string.format('%.0f-%.0f', millis, sequence + 1))
  -- Its ids must keep rising, which after a day the clock sees to.
  if redis.call('XLEN', staged) == 0 then
    redis.call('PEXPIRE', staged, DAY)
  end
  return { items_left(), {} }
end

local bytes = 0
for _ = 1, redis.call('XLEN', staged) == 0 and math.min(MOST, redis.call('LLEN', list)) or 0 do
  local item = redis.call('LINDEX', list, pop == 'LPOP' and 0 or -1)
  redis.call('XADD', staged, '*', 'item', item)
  redis.call('PERSIST', staged)
  redis.call(pop, list)
  bytes = bytes + #item
  if bytes >= MAX_BYTES then
    break
  end
end
return { items_left(), (read_range(staged, '-', '+', MOST, MAX_BYTES)) }
