-- Includes: enqueue_ready, prelude, shared, header, places, limits, keyed, ending, census, intake.
-- Stores a batch of new jobs, once however often it is sent.
-- Keys: the partition; the producer's record.
-- Arguments: sequence number; deadline; how long to keep the record; plan; then the jobs.
--   The plan is empty when every job is plain. Otherwise it has each job's mode and time, as `add_job` takes them.
-- Reply: what `add_job` gives for each job, joined by spaces; or {1} if the queue or its priorities are not declared,
--   {2, now} if the deadline does not fit the server's clock, or {3} if the producer has moved on.
local base, sequence, plan = KEYS[1], ARGV[1], ARGV[4]

-- A producer sends a partition one batch at a time, so its latest record is enough.
if latest then
  local last = latest:match('^%d+')
  if last == sequence then
    -- WAIT covers only what its own connection wrote.
    redis.call('PEXPIRE', KEYS[2], ARGV[3])
    return latest:sub(#last + 2)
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
  -- A producer that has been idle has not seen the format change.
  expect_format(base)
end
for i = 5, #ARGV do
  if rank_of(ARGV[i]) > 0 and not has_priorities(base) then
    return { 1 }
  end
end

local delayed, outcomes = delayed_of(base), {}
expect_waitlist(delayed)
local room = max_backlog and max_backlog - backlog_of(base) or math.huge
for i = 1, #ARGV - 4 do
  local mode, time = NOW, 0
  if plan ~= '' then
    mode, time = struct.unpack('>BI8', plan, 9 * i - 8)
  end
  outcomes[i] = add_job(delayed, ARGV[i + 4], mode, time, room > 0)
  room = room - (outcomes[i]:sub(1, 1) == '=' and 0 or 1)
end

local reply = table.concat(outcomes, ' ')
redis.call('SET', KEYS[2], sequence .. ' ' .. reply, 'PX', ARGV[3])
made_ready = made_ready and asleep
publish(base)
return reply
