-- Includes: prelude, shared, header.
-- Reads a queue's schedules.
-- Keys: the first partition. Arguments: `all`, `due`, or `one` and a name. With `all`, jobs come without payloads.
-- Reply: {now, microseconds until the first tick that is not due or -1, {{next tick or -1, whether it is paused, name,
--   timing, whether it skips an overlap, how late a tick may be, the last job's address, job}...}}.
local index, scope = KEYS[1] .. 'schedules', ARGV[1]
local MOST_DUE = 20
expect_type(index, 'zset')

local names = { ARGV[2] }
if scope == 'all' then
  names = redis.call('ZRANGE', index, 0, -1)
elseif scope == 'due' then
  names = redis.call('ZRANGE', index, '-inf', now(), 'BYSCORE', 'LIMIT', 0, MOST_DUE)
end

local rows, bytes = {}, 0
for _, name in ipairs(names) do
  local tick = tonumber(redis.call('ZSCORE', index, name))
  local timing, job, paused, skips, late, last =
    unpack(redis.call('HMGET', KEYS[1] .. 'schedule:' .. name, 'timing', 'job', 'paused', 'skips', 'late', 'last'))
  if tick and timing and (scope == 'all' or bytes < MAX_BYTES) then
    job = scope == 'all' and job:sub(1, header_size(job)) or job
    rows[#rows + 1] = { tick == math.huge and -1 or tick, paused or 0, name, timing, skips, late, last or '', job }
    bytes = bytes + #job
  end
end
local next_tick = redis.call('ZRANGE', index, '(' .. now(), '+inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')[2]
return { now(), wait_for(tonumber(next_tick) or math.huge), rows }
