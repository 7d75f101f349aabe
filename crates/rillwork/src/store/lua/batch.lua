-- Includes: prelude, shared, header, places, limits, keyed, ending, intake, batch.
-- Opens a batch before its jobs are enqueued, or seals it afterwards. One that is never sealed expires.
-- Keys: the callback's partition. Arguments: call token; how long to remember it; the callback's id; then `open` with
--   the callback and its plan, or `seal` with the number of jobs.
-- Reply: {whether the batch was there}.
local delayed, batch = delayed_of(KEYS[1]), batch_of(KEYS[1], ARGV[3])
expect_waitlist(delayed)
if ARGV[4] == 'open' then
  refuse_when_full()
end
-- WAIT covers only what its own connection wrote, so a resend writes too.
redis.call('PEXPIRE', KEYS[1] .. 'sent:' .. ARGV[1], ARGV[2])
return once(ARGV[1], ARGV[2], function()
  if ARGV[4] == 'open' then
    redis.call('HSET', batch.state, 'job', ARGV[5], 'plan', ARGV[6])
    return redis.call('PEXPIRE', batch.state, DAY)
  elseif redis.call('EXISTS', batch.state) == 0 then
    return 0
  end
  redis.call('HSET', batch.state, 'total', ARGV[5])
  for _, key in pairs(batch) do
    redis.call('PERSIST', key)
  end
  call_back_if_ended(delayed, batch)
  publish(KEYS[1])
  return 1
end)
