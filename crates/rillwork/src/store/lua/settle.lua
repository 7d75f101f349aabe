-- Includes: prelude, shared.
-- Moves jobs of one lane that did not simply succeed to their next place, each only if the worker still holds it.
-- Keys: the partition. Arguments: group; consumer; lane; the lowest and the highest entry id; then for each job: entry
--   id, deliveries, job, and `redo`, or `later` with a job id and a delay, or `dead` with a job id, reason and error.
-- Reply: {how many jobs the worker no longer held, how many dead letters the cap dropped}.
local group, consumer = group_of(KEYS[1], ARGV[1]), ARGV[2]
local stream = group.lanes[tonumber(ARGV[3])]
local WIDTH = { redo = 4, later = 6, dead = 7 }
expect_schedule(group.retry)
expect_type(group.dead, 'stream')
expect_type(group.dead_ids, 'hash')
allow_when_full()

-- Jobs that end together are mostly neighbours, so one listing spares most of them a check of their own.
local listed = {}
local most = math.ceil(#ARGV / WIDTH.redo)
for _, row in ipairs(if_present('XPENDING', stream, group.name, ARGV[4], ARGV[5], most, consumer) or {}) do
  listed[row[1]] = row[4]
end

local moved, lost, died, ready, earliest = {}, 0, 0, false, nil
local function move_all()
  local i = 6
  while i <= #ARGV do
    local entry_id, deliveries, job, action, id = unpack(ARGV, i, i + 4)
    if listed[entry_id] == tonumber(deliveries) or owns(stream, group.name, consumer, entry_id, deliveries) then
      if action == 'redo' then
        redis.call('XADD', group.retry.stream, '*', 'job', job)
        ready = true
      elseif action == 'later' then
        local due = due_after(tonumber(ARGV[i + 5]))
        redis.call('HSET', group.retry.jobs, id, job)
        redis.call('ZADD', group.retry.ids, due, id)
        earliest = math.min(earliest or due, due)
      else
        local reason, message = ARGV[i + 5], ARGV[i + 6]
        local letter = redis.call('XADD', group.dead, '*', 'id', id, 'reason', reason, 'error', message, 'job', job)
        redis.call('HSET', group.dead_ids, id, letter)
        died = died + 1
      end
      moved[#moved + 1] = entry_id
    else
      lost = lost + 1
    end
    i = i + WIDTH[action]
  end
end

-- The ack comes last, and covers what was moved before a failure: no job is lost, and a resend moves none twice.
local complete, failure = pcall(move_all)
if #moved > 0 then
  redis.call('XACK', stream, group.name, unpack(moved))
end
if not complete then
  fail(type(failure) == 'table' and failure.err or tostring(failure))
end

if ready then
  wake(KEYS[1])
end
if earliest then
  announce(group.retry, earliest)
end
return { lost, died > 0 and enforce_dead_cap(group, 2 * died) or 0 }
