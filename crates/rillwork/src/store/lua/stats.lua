-- Includes: prelude, shared, workers, header, places, census.
-- Counts a group's jobs.
-- Keys: the partition. Arguments: the group.
-- Reply: {waiting, whether that is exact, running, delayed, dead, dead letters dropped, live workers,
--   the age of the oldest waiting job or -1, whether the group is paused, whether the outbox has rows}.
local base = KEYS[1]
local group = group_of(base, ARGV[1])
local waiting, running, exact, oldest = count_ready(group)
local delayed = 0

-- A job that is due is waiting, even if no worker is there to move it.
for _, waitlist in ipairs({ delayed_of(base), group.retry }) do
  expect_waitlist(waitlist)
  local due = redis.call('ZCOUNT', waitlist.ids, '-inf', now())
  waiting, delayed = waiting + due, delayed + redis.call('ZCARD', waitlist.ids) - due
  if due > 0 then
    oldest = math.min(oldest, first_due(waitlist))
  end
end

expect_type(group.dead, 'stream')
expect_type(group.state, 'hash')
expect_type(group.workers, 'hash')
local dead, dropped = redis.call('XLEN', group.dead), tonumber(redis.call('HGET', group.state, 'dead_dropped')) or 0
local age = oldest == math.huge and -1 or math.max(0, now() - oldest)
local paused = (tonumber(redis.call('HGET', group.state, 'paused_until')) or 0) > now() and 1 or 0
local has_rows = redis.call('EXISTS', base .. 'outboxes')
return { waiting, exact, running, delayed, dead, dropped, live_workers(group), age, paused, has_rows }
