-- Includes: prelude, shared.
-- Declares, pauses, resumes or removes a schedule. One with no next tick has the score `+inf`.
-- Keys: the first partition. Arguments: call token; how long to remember it; name; then `pause`, `remove`, `resume`
--   with the next tick, or `set` with the next tick, timing, job, whether it skips an overlap, and how late a tick
--   may be.
-- Reply: {whether the schedule was there, or is now}.
local base, name, action, next_tick = KEYS[1], ARGV[3], ARGV[4], ARGV[5]
local index, state, MOST_SCHEDULES = base .. 'schedules', base .. 'schedule:' .. name, 1000
expect_type(index, 'zset')
expect_type(state, 'hash')
local timing, paused = unpack(redis.call('HMGET', state, 'timing', 'paused'))
if action == 'set' and not timing and redis.call('ZCARD', index) >= MOST_SCHEDULES then
  fail('REFUSED a queue can have ' .. MOST_SCHEDULES .. ' schedules')
end

local function tick_next_at(time)
  redis.call('ZADD', index, time, name)
  for _, group in ipairs(registered(base)) do
    alert(group_of(base, group))
  end
end

local function change()
  if action == 'set' then
    redis.call('HSET', state, 'timing', ARGV[6], 'job', ARGV[7], 'skips', ARGV[8], 'late', ARGV[9])
    if timing ~= ARGV[6] and not paused then
      tick_next_at(next_tick)
    end
  elseif not timing then
    return 0
  elseif action == 'remove' then
    redis.call('ZREM', index, name)
    redis.call('DEL', state)
  elseif action == 'pause' then
    redis.call('HSET', state, 'paused', 1)
    redis.call('ZADD', index, '+inf', name)
  elseif paused then
    redis.call('HDEL', state, 'paused')
    tick_next_at(next_tick)
  end
  return 1
end

-- Every worker declares at its start, which is safe to repeat as it is.
if action == 'set' then
  allow_when_full()
  return { change() }
end
return once(ARGV[1], ARGV[2], change)
