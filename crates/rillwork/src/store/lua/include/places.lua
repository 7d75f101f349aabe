-- Puts jobs on streams, and finds a job without a scan.
--
-- A job's handle names its first entry. Any other entry is noted in the stream's `:places`, with a score that stands
-- for the entry's id, so that trimming can drop both by range. A tombstone in `:cancelled` marks an entry that must not
-- run, since unread entries are never deleted.

local SUFFIXES = { [0] = '', ':high', ':low' }
local SCORES_PER_MILLI = 1024

local function stream_for(waitlist, job)
  local rank = rank_of(job)
  return rank > 0 and has_priorities(waitlist.base) and waitlist.stream .. SUFFIXES[rank] or waitlist.stream
end

local note_place
do
  -- Entries that one script adds mostly share their stream and their millisecond, which is slow to parse.
  local keys, last_millis, first_score = {}, nil, nil
  function note_place(stream, entry_id, id)
    local dash = entry_id:find('-', 1, true)
    local millis = sub(entry_id, 1, dash - 1)
    if millis ~= last_millis then
      last_millis, first_score = millis, millis * SCORES_PER_MILLI
    end
    keys[stream] = keys[stream] or stream .. ':places'
    defer('ZADD', keys[stream], first_score + sub(entry_id, dash + 1) % SCORES_PER_MILLI, id)
  end
end

local made_ready = false
local function make_ready(waitlist, id, job, stream)
  stream = stream or stream_for(waitlist, job)
  local entry_id = redis.call('XADD', stream, '*', 'job', job)
  note_place(stream, entry_id, id)
  made_ready = true
  return entry_id
end

local soonest = {}
local function make_due(waitlist, id, job, due)
  redis.call('HSET', waitlist.jobs, id, job)
  redis.call('ZADD', waitlist.ids, due, id)
  soonest[waitlist] = math.min(soonest[waitlist] or due, due)
end

local function take_off(waitlist, id)
  redis.call('ZREM', waitlist.ids, id)
  redis.call('HDEL', waitlist.jobs, id)
end

-- Ends a script that may have used the functions above.
local function publish(base)
  flush()
  if made_ready then
    wake(base)
  end
  for waitlist, due in pairs(soonest) do
    announce(waitlist, due)
  end
end

-- Tombstones sort as their entries do.
local function tombstone_for(entry_id)
  return string.format('%015.0f-%015.0f', split_id(entry_id))
end

local has_tombstones = {}
local function is_tombstoned(stream, entry_id)
  if has_tombstones[stream] == nil then
    has_tombstones[stream] = redis.call('EXISTS', stream .. ':cancelled') == 1
  end
  return has_tombstones[stream] and redis.call('ZSCORE', stream .. ':cancelled', tombstone_for(entry_id)) ~= false
end

local function unread_tombstones(stream, reader)
  local after = reader and '(' .. tombstone_for(reader['last-delivered-id']) or '-'
  local tombstones = stream .. ':cancelled'
  return redis.call('EXISTS', tombstones) == 1 and redis.call('ZLEXCOUNT', tombstones, after, '+') or 0
end

local function noted_entry(stream, id)
  local score = tonumber(redis.call('ZSCORE', stream .. ':places', id))
  if not score then
    return nil
  end
  local millis, sequence = string.format('%.0f', math.floor(score / SCORES_PER_MILLI)), score % SCORES_PER_MILLI
  -- A millisecond has more entries than scores only after the server's clock has gone back.
  for _ = 1, 1000 do
    local entry = redis.call('XRANGE', stream, string.format('%s-%.0f', millis, sequence), millis, 'COUNT', 1)[1]
    local job = entry and job_in(entry[2])
    if not entry or (job and id_of(job) == id) then
      return entry and entry[1]
    end
    local steps = math.ceil((select(2, split_id(entry[1])) - sequence) / SCORES_PER_MILLI)
    sequence = sequence + SCORES_PER_MILLI * math.max(1, steps)
  end
end

-- The id and the stream of the entry on which all groups first get a job, if that is still kept.
local function first_entry(base, job)
  if not is_job(job) then
    return nil
  end
  local stream, origin = stream_for(delayed_of(base), job), extensions_of(job)[ORIGIN]
  local entry_id = origin and #origin == 16 and string.format('%.0f-%.0f', struct.unpack('>I8I8', origin))
    or noted_entry(stream, id_of(job))
  return entry_id and fields_at(stream, entry_id) and entry_id, stream
end

-- For a job that is cancelled after it was read, so that neither a rewind nor a new group runs it.
local function tombstone_first_entry(base, job)
  local entry_id, stream = first_entry(base, job)
  if entry_id then
    redis.call('ZADD', stream .. ':cancelled', 0, tombstone_for(entry_id))
  end
end

local readers_on = {}
local function place_at(group, id, lane, entry_id)
  local stream = group.lanes[lane]
  local fields = entry_id and fields_at(stream, entry_id)
  local job = fields and job_in(fields)
  if not fields or (job and id_of(job) ~= id) then
    return nil
  end
  readers_on[stream] = readers_on[stream] or groups_on(stream)
  local reader = readers_on[stream][group.name]
  local place = { state = 'waiting', job = job or '', lane = lane, entry_id = entry_id }
  if reader and not id_below(reader['last-delivered-id'], entry_id) then
    local row = redis.call('XPENDING', stream, group.name, entry_id, entry_id, 1)[1]
    if not row then
      return nil
    end
    place.state, place.worker = 'running', row[2]
  end
  local is_stopping = place.worker and redis.call('HEXISTS', group.stopping, id) == 1
  return (is_stopping or not is_tombstoned(stream, entry_id)) and place or nil
end

-- A parked job is stored after the 12 bytes that say when it became ready.
local function parked_job(group, id)
  local stored = redis.call('HGET', group.own .. 'parked:jobs', id)
  return stored and stored:sub(13), stored and stored:sub(1, 12)
end

-- Where a job is, unless it has ended for this group. The lane and the entry id are optional.
local function locate(group, id, lane, entry_id)
  local place = place_at(group, id, lane, entry_id ~= '' and entry_id or nil)
  if place then
    return place
  end
  for state, waitlist in pairs({ delayed = delayed_of(group.base), retrying = group.retry }) do
    local job = redis.call('HGET', waitlist.jobs, id)
    if job then
      return { state = state, job = job, waitlist = waitlist }
    end
  end
  for each, stream in ipairs(lanes_in_use(group)) do
    place = place_at(group, id, each, noted_entry(stream, id))
    if place then
      return place
    end
  end
  local parked = parked_job(group, id)
  if parked then
    return { state = 'parked', job = parked }
  end
  local callback = redis.call('HGET', group.base .. 'batch:' .. id, 'job')
  return callback and { state = 'blocked', job = callback } or nil
end
