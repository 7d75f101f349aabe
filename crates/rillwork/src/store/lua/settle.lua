-- Includes: prelude, shared, dead, header, places, limits, keyed, ending.
-- Moves jobs of one lane that need more than an XACK to their next place, each only if the worker still holds it.
-- Keys: the partition. Arguments: group; consumer; lane; the lowest and the highest entry id; the number of jobs; then
--   for each: entry id, deliveries, job, job id, and one of
--     `later`, a delay, which may be 0;
--     `dead`, a reason, an error;
--     `done`, the output, a number of follow-ups, and for each its target and its outbox row.
-- Reply: {how many jobs the worker no longer held, how many dead letters the cap dropped, whether the outbox grew}.
local group, consumer = group_of(KEYS[1], ARGV[1]), ARGV[2]
local stream = group.lanes[tonumber(ARGV[3])]
expect_waitlist(group.retry)
expect_type(group.dead, 'stream')
expect_type(group.dead_ids, 'hash')
allow_when_full()

-- Jobs that end together are mostly neighbours, so one listing spares most of them a check of their own.
local listed = {}
for _, row in ipairs(if_present('XPENDING', stream, group.name, ARGV[4], ARGV[5], 2 * ARGV[6], consumer) or {}) do
  listed[row[1]] = row[4]
end
local any_stopping = redis.call('EXISTS', group.stopping) == 1

local function run_again(id, job, delay)
  if delay == '0' then
    make_ready(group.retry, id, job)
  else
    make_due(group.retry, id, job, due_after(delay))
  end
  if has_flag(job, NOTED) then
    redis.call('PEXPIRE', record_of(group, id), string.format('%.0f', delay + KEEP_NOTES))
  end
  -- Only a limit on concurrency keeps a key through a retry.
  if has_holders(group) and not limits_of(group).key_concurrency then
    release(group, id)
  end
end

local function move(i, next_job)
  local entry_id, job, id, action, first = ARGV[i], ARGV[i + 2], ARGV[i + 3], ARGV[i + 4], ARGV[i + 5]
  local was_asked_to_stop = any_stopping and redis.call('HDEL', group.stopping, id) == 1
  if action == 'done' then
    for follow_up = i + 7, next_job - 1, 2 do
      post(KEYS[1], ARGV[follow_up], ARGV[follow_up + 1])
    end
    finish(group, id, job, 'done', { 'output', first })
  elseif was_asked_to_stop then
    tombstone_first_entry(KEYS[1], job)
    finish(group, id, job, 'cancelled')
  elseif is_tombstoned(stream, entry_id) then
    -- It was cancelled before it was read, and has had its ending.
    release(group, id)
  elseif action == 'later' then
    run_again(id, job, first)
  else
    bury(group, id, job, first, ARGV[i + 6])
  end
end

local moved, lost = {}, 0
local function move_all()
  local i = 7
  for _ = 1, tonumber(ARGV[6]) do
    local entry_id, deliveries, action = ARGV[i], ARGV[i + 1], ARGV[i + 4]
    local next_job = i + (action == 'later' and 6 or 7) + (action == 'done' and 2 * ARGV[i + 6] or 0)
    if listed[entry_id] == tonumber(deliveries) or owns(stream, group.name, consumer, entry_id, deliveries) then
      move(i, next_job)
      moved[#moved + 1] = entry_id
    else
      lost = lost + 1
    end
    i = next_job
  end
end

-- The ack comes last, and covers what was moved before a failure: no job is lost, and a resend moves none twice.
local complete, failure = pcall(move_all)
if #moved > 0 then
  redis.call('XACK', stream, group.name, unpack(moved))
end
conclude(KEYS[1], group)
if not complete then
  fail(type(failure) == 'table' and failure.err or tostring(failure))
end
return { lost, buried > 0 and enforce_dead_cap(group, 2 * buried) or 0, has_posted and 1 or 0 }
