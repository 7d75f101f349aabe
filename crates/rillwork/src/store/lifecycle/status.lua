-- Says where jobs stand with a group.
-- Keys: the partition. Arguments: the group, or an empty string for the primary one; then for each job: its id; the
--   lane and the id of its first entry, which may be empty; and `full`, or `brief` to leave out the details of a job
--   that has not ended, or `light` to not even load it.
-- Reply: {whether the group is known, a row for each of the first jobs}. A row is {a time or a count, a second count,
--   the state, the worker or the reason of death, the error, the job's header, its output, its progress, and for a
--   finished job that is kept its last run}. The time is then that of its end.
local budget = require('script/budget')
local clock = require('script/clock')
local entries = require('delivery/entries')
local header = require('lifecycle/header')
local keys = require('queues/keys')
local meta = require('queues/meta')
local places = require('lifecycle/places')
local records = require('lifecycle/records')
local partition = meta.open(KEYS[1])
local group = keys.group(partition, ARGV[1] == '' and partition.primary or ARGV[1])
if not partition.exists or (partition.primary ~= '' and meta.registered_at(group) == 0) then
  return { 0, {} }
end

-- Whether the queue can have given out this handle. The day allows for clocks that are wrong, or that have gone back.
local function is_plausible(wanted)
  local made_at = wanted.entry_id and entries.split_id(wanted.entry_id) or clock.now()
  if wanted.id:sub(15, 15) ~= '7' or header.time_in(wanted.id) > made_at + clock.DAY then
    return false
  elseif wanted.lane > partition.lanes_in_use or not wanted.entry_id then
    return wanted.lane <= partition.lanes_in_use
  end
  local stream, reader = keys.lane(group, wanted.lane), entries.reader(group, wanted.lane)
  local fields = entries.fields_at(stream, wanted.entry_id)
  if fields then
    local job = header.job_in(fields)
    return not job or header.id_of(job) == wanted.id
  elseif reader and not entries.is_below(reader.last, wanted.entry_id) then
    return true
  end
  local about = entries.about(stream)
  if not about then
    return made_at <= clock.now() + clock.DAY
  end
  return not entries.is_below(about['last-generated-id'] or '0-0', wanted.entry_id)
end

local function row_for(wanted, depth)
  local at = (depth == 'light' and places.find_lightly or places.find)(group, wanted)
  if at and depth ~= 'full' then
    return { 0, 0, at.state, '', '', '', '', '' }
  elseif at then
    local first, second = unpack(at.figures or {})
    second = at.state == 'suspended' and redis.call('HLEN', keys.children({ partition = partition, id = at.id }))
      or second
    local progress = redis.call('HGET', keys.record(group, wanted.id), 'progress') or ''
    return { first or 0, second or 0, at.state, at.worker or '', '', header.without_payload(at.job), '', progress }
  end
  local ending = records.ending_of(group, wanted.id)
  local state = ending.state == 'gone' and not is_plausible(wanted) and 'never' or ending.state
  -- A moved job may still be in the outbox, and its new queue would then report it as done.
  state = state == 'moved' and redis.call('EXISTS', partition.outboxes) == 1 and 'waiting' or state
  local kept = depth == 'full' and partition.keeps_finished and require('finished/kept').find(group, wanted.id)
  kept = kept and kept.state == state and kept or {}
  return {
    kept.ended_at or 0, 0, state, ending.reason or '', ending.error or '',
    header.without_payload(ending.job or kept.job or ''), ending.output or '', ending.progress or '', kept.run,
  }
end

local rows = {}
for i = 2, #ARGV, 4 do
  local row = row_for(places.wanted(unpack(ARGV, i, i + 2)), ARGV[i + 3])
  rows[#rows + 1] = row
  budget.spend(#row[7] + #row[8])
  if budget.is_spent() then
    break
  end
end
return { 1, rows }
