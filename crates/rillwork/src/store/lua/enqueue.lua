-- Includes: enqueue_ready, prelude.
-- Stores a batch of new jobs, once however often it is sent.
-- Keys: the partition; the producer's record.
-- Arguments: sequence number; deadline; how long to keep the record; plan; then the jobs.
--   The plan is empty when no job is delayed. Otherwise it has, for each job, a mode (0 now, 1 after a delay,
--   2 at a time), that time, and the job's id.
-- Reply: the entry ids joined by spaces, with `-` for a delayed job; or {1} if the queue is not declared,
--   {2, now} if the deadline does not fit the server's clock, or {3} if the producer has moved on.
local base, sequence, plan = KEYS[1], ARGV[1], ARGV[4]

-- A producer sends a partition one batch at a time, so its latest record is enough.
if record then
  local last = record:match('^%d+')
  if last == sequence then
    -- WAIT covers only what its own connection wrote.
    redis.call('PEXPIRE', KEYS[2], ARGV[3])
    return record:sub(#last + 2)
  elseif tonumber(last) > tonumber(sequence) then
    return { 3 }
  end
else
  -- The record of an earlier copy may have expired, but not before that copy's deadline.
  local left = ARGV[2] - now()
  if left < 0 or left >= tonumber(ARGV[3]) then
    return { 2, now() }
  end
  if redis.call('EXISTS', base .. 'meta') == 0 then
    return { 1 }
  end
end

local stream, ids = base .. 'stream', {}
if plan == '' then
  -- The type is looked at only after a failure, since the server's own error does not name the key.
  ids[1] = redis.pcall('XADD', stream, '*', 'job', ARGV[5])
  if ids[1].err then
    expect_type(stream, 'stream')
    fail(ids[1].err)
  end
  local call, argv = redis.call, ARGV
  for i = 6, #argv do
    ids[i - 4] = call('XADD', stream, '*', 'job', argv[i])
  end
else
  local delayed, earliest, position = delayed_of(base), math.huge, 1
  expect_schedule(delayed)
  for i = 5, #ARGV do
    local mode, time, id
    mode, time, id, position = struct.unpack('>BI8c36', plan, position)
    if mode == 0 then
      ids[i - 4] = redis.call('XADD', stream, '*', 'job', ARGV[i])
    else
      local due = mode == 1 and due_after(time) or math.max(time, now())
      redis.call('HSET', delayed.jobs, id, ARGV[i])
      redis.call('ZADD', delayed.ids, due, id)
      ids[i - 4], earliest = '-', math.min(earliest, due)
    end
  end
  announce(delayed, earliest)
end

local reply = table.concat(ids, ' ')
redis.call('SET', KEYS[2], sequence .. ' ' .. reply, 'PX', ARGV[3])
if asleep then
  wake(base)
end
return reply
