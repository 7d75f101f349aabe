-- Includes: prelude, shared.
-- Moves jobs that did not simply succeed to their next place, each only if the worker still holds it.
-- Keys: the partition. Arguments: group; consumer; then for each job: lane, entry id, deliveries, job id, job, and
--   `later` with a delay (0 for the redo stream), or `dead` with a reason and an error.
-- Reply: {how many jobs the worker no longer held, how many dead letters the cap dropped}.
local group, consumer = group_of(KEYS[1], ARGV[1]), ARGV[2]
expect_schedule(group.retry)
expect_type(group.dead, 'stream')
expect_type(group.dead_ids, 'hash')
allow_when_full()

local lost, died, ready, earliest, i = 0, 0, false, nil, 3
while i <= #ARGV do
  local lane, entry_id, deliveries, id, job, action, detail = unpack(ARGV, i, i + 6)
  local stream = group.lanes[tonumber(lane)]
  if owns(stream, group.name, consumer, entry_id, deliveries) then
    if action == 'dead' then
      local letter = redis.call('XADD', group.dead, '*', 'id', id, 'reason', detail, 'error', ARGV[i + 7], 'job', job)
      redis.call('HSET', group.dead_ids, id, letter)
      died = died + 1
    elseif detail == '0' then
      redis.call('XADD', group.retry.stream, '*', 'job', job)
      ready = true
    else
      local due = due_after(tonumber(detail))
      redis.call('HSET', group.retry.jobs, id, job)
      redis.call('ZADD', group.retry.ids, due, id)
      earliest = math.min(earliest or due, due)
    end
    -- The ack comes last, so that a failure before it repeats the job rather than loses it.
    redis.call('XACK', stream, group.name, entry_id)
  else
    lost = lost + 1
  end
  i = i + (action == 'dead' and 8 or 7)
end

if ready then
  wake(KEYS[1])
end
if earliest then
  announce(group.retry, earliest)
end
return { lost, died > 0 and enforce_dead_cap(group, 2 * died) or 0 }
