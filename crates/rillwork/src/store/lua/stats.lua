-- Includes: prelude, shared.
-- Counts a group's jobs without walking them. For a group that is not registered it counts what one would find.
-- Keys: the partition. Arguments: the group.
-- Reply: {waiting, whether that is exact, running, delayed, dead, dead letters dropped, live workers,
--   the age of the oldest waiting job or -1}.
local base = KEYS[1]
local group = group_of(base, ARGV[1])
local waiting, exact, running, delayed, oldest = 0, 1, 0, 0, math.huge

for _, stream in ipairs(group.lanes) do
  expect_type(stream, 'stream')
  local reader, length = groups_on(stream)[group.name], redis.call('XLEN', stream)
  local unread = redis.call('XRANGE', stream, reader and '(' .. reader['last-delivered-id'] or '-', '+', 'COUNT', 1)[1]
  running = running + (reader and reader.pending or 0)
  if unread then
    oldest = math.min(oldest, (split_id(unread[1])))
    if not reader then
      waiting = waiting + length
    elseif reader.lag then
      waiting = waiting + reader.lag
    else
      -- Redis loses count for a group that was created after entries were deleted by id.
      waiting, exact = waiting + length - reader.pending, 0
    end
  end
end

-- A job that is due is waiting, even if no worker is there to move it.
for _, schedule in ipairs({ delayed_of(base), group.retry }) do
  expect_schedule(schedule)
  local due = redis.call('ZCOUNT', schedule.ids, '-inf', now())
  waiting, delayed = waiting + due, delayed + redis.call('ZCARD', schedule.ids) - due
  if due > 0 then
    oldest = math.min(oldest, first_due(schedule))
  end
end

expect_type(group.dead, 'stream')
expect_type(group.state, 'hash')
expect_type(group.workers, 'hash')
local dead, dropped = redis.call('XLEN', group.dead), tonumber(redis.call('HGET', group.state, 'dead_dropped')) or 0
local age = oldest == math.huge and -1 or math.max(0, now() - oldest)
return { waiting, exact, running, delayed, dead, dropped, live_workers(group), age }
