-- Includes: prelude, shared, header, places, limits, keyed, ending.
-- Says where jobs stand with a group.
-- Keys: the partition. Arguments: the group, or an empty string for the primary one; 1 to leave out the details of jobs
--   that have not ended; then for each job: its id, and the lane and the id of its first entry, which may be empty.
-- Reply: {whether the group is known, a row for each of the first jobs}. A row is {a time or a count, a second count,
--   the state, the worker or the reason of death, the error, the job's header, its output, its progress}.
local base, is_brief = KEYS[1], ARGV[2] == '1'
if redis.call('EXISTS', base .. 'meta') == 0 then
  return { 0, {} }
end
local primary = primary_of(base)
local group = group_of(base, ARGV[1] == '' and primary or ARGV[1])
if primary ~= '' and registered_at(base, group.name) == 0 then
  return { 0, {} }
end

local function header_in(job)
  return job and job:sub(1, header_size(job)) or ''
end

local function unfinished(id, place)
  local first, second = 0, 0
  if is_brief then
    return { first, second, place.state, '', '', '', '', '' }
  elseif place.waitlist then
    first = tonumber(redis.call('ZSCORE', place.waitlist.ids, id)) or 0
  elseif place.state == 'blocked' then
    first = redis.call('SCARD', base .. 'batch:' .. id .. ':ended')
    second = tonumber(redis.call('HGET', base .. 'batch:' .. id, 'total')) or 0
  end
  local progress = redis.call('HGET', record_of(group, id), 'progress') or ''
  local state = place.waitlist and first <= now() and 'waiting' or place.state
  return { first, second, state, place.worker or '', '', header_in(place.job), '', progress }
end

local function ended(id)
  local function read(owner)
    return redis.call('HMGET', record_of(owner, id), 'state', 'reason', 'error', 'output', 'progress')
  end
  local record, letter_id = read(group), redis.call('HGET', group.dead_ids, id)
  local letter = letter_id and as_map(fields_at(group.dead, letter_id) or {}) or {}
  -- A rewind can complete a job that has a dead letter.
  if letter.job and record[1] ~= 'done' then
    return { 0, 0, 'dead', letter.reason or '', letter.error or '', header_in(letter.job), '', record[5] or '' }
  end
  record = record[1] and record or read(group_of(base, ''))
  return { 0, 0, record[1] or 'gone', record[2] or '', record[3] or '', '', record[4] or '', record[5] or '' }
end

local rows, bytes = {}, 0
for i = 3, #ARGV, 3 do
  local place = locate(group, ARGV[i], tonumber(ARGV[i + 1]), ARGV[i + 2])
  local row = place and unfinished(ARGV[i], place) or ended(ARGV[i])
  rows[#rows + 1], bytes = row, bytes + #(place and place.job or row[6]) + #row[7] + #row[8]
  if bytes >= MAX_BYTES then
    break
  end
end
return { 1, rows }
