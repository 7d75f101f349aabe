-- Includes: prelude, shared, header, places, limits, keyed, ending, intake, batch.
-- Cancels a job for every group that has not finished it.
-- Keys: the partition. Arguments: the job's id; the lane and the id of its first entry, which may be empty.
-- Reply: {0 if it had ended otherwise, 1 if it will not run again, 2 if a worker is asked to stop it, 3 if there
--   is no such queue; whether the outbox has rows}.
local base, id = KEYS[1], ARGV[1]
local ENDED, CANCELLED, ASKED, NO_QUEUE = 0, 1, 2, 3
if redis.call('EXISTS', base .. 'meta') == 0 then
  return { NO_QUEUE, 0 }
end
expect_format(base)
local all_groups, groups, places = group_of(base, ''), {}, {}
for i, name in ipairs(registered(base)) do
  groups[i] = group_of(base, name)
end
groups[1] = groups[1] or all_groups
-- Before any change, since a tombstone hides the job from the other groups.
for i, group in ipairs(groups) do
  places[i] = locate(group, id, tonumber(ARGV[2]), ARGV[3]) or false
end
allow_when_full()

local function was_cancelled(group)
  return redis.call('HGET', record_of(group, id), 'state') == 'cancelled'
end

local function cancel(group, place)
  if not place then
    return (was_cancelled(group) or was_cancelled(all_groups)) and CANCELLED or ENDED
  elseif place.state == 'running' then
    redis.call('HSET', group.stopping, id, place.lane .. ' ' .. place.entry_id)
    alert(group)
    return ASKED
  elseif place.state == 'waiting' then
    redis.call('ZADD', group.lanes[place.lane] .. ':cancelled', 0, tombstone_for(place.entry_id))
    if group ~= all_groups then
      raise_gate(group)
    end
  elseif place.state == 'parked' then
    discard_parked(group, id)
  elseif place.state == 'blocked' then
    delete_batch(batch_of(base, id))
  else
    take_off(place.waitlist, id)
  end
  tombstone_first_entry(base, place.job)
  finish(group, id, place.job, 'cancelled')
  return CANCELLED
end

local outcome = ENDED
if places[1] and (places[1].state == 'delayed' or places[1].state == 'blocked') then
  outcome = cancel(all_groups, places[1])
else
  for i, group in ipairs(groups) do
    outcome = math.max(outcome, cancel(group, places[i]))
  end
end
conclude(base, unpack(groups))
-- The rows may be those of an earlier copy of this call.
return { outcome, redis.call('EXISTS', base .. 'outboxes') }
