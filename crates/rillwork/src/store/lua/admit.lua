-- Includes: prelude, shared, dead, header, places, limits, keyed, ending, key_upkeep.
-- Reads jobs and decides in the same step which of them may start, which is what keeps limits and order across workers.
-- Keys: the partition. Arguments: group; consumer; most jobs; the limits that the worker declares, if any.
-- Reply: {whether the gate is still up; whether jobs must not be read ahead; whether keys are contended; microseconds
--   until it pays to ask again, or -1 to wait for a hint; how many jobs had expired; {{lane, entry}...}}.
local MOST_SCANNED, MOST_LIFTED, FEW_KEYS = 500, 16, 8
-- With more room than one call scans, low priority would lose its turns, since it is read last.
local base, consumer, room = KEYS[1], ARGV[2], math.min(tonumber(ARGV[3]), MOST_SCANNED)
local group = group_of(base, ARGV[1])

local state = redis.call('HMGET', group.state, 'paused_until', 'ready_at', 'turn', 'sides', 'limits')
local paused_until, ready_at = tonumber(state[1]) or 0, tonumber(state[2]) or 0
-- `sides` has a bit for each priority, which says whether its first deliveries go before its redo lane.
local turn, sides = tonumber(state[3]) or 0, tonumber(state[4]) or 0
if paused_until > now() then
  return { 1, 1, 0, wait_for(math.min(paused_until, now() + DAY)), 0, {} }
end

allow_when_full()
-- After a loss of data a producer may register the group and add jobs before any worker has declared its limits again.
if ARGV[4] and not state[5] and registered_at(base, group.name) > 0 then
  redis.call('HSET', group.state, 'limits', ARGV[4])
  redis.call('HSET', base .. 'meta', 'scripted', 1)
  raise_gate(group)
end
local lanes, limits = lanes_in_use(group), limits_of(group)
local is_keyed = limits.key_concurrency or limits.key_pace
local has_key_records = redis.call('EXISTS', group.keys, group.own .. 'cooling') > 0
local is_rescanning = has_key_records and tend_keys(group)
local called_before = called

local fleet_room = limits.concurrency or math.huge
for _, stream in ipairs(limits.concurrency and lanes or {}) do
  fleet_room = fleet_room - redis.call('XPENDING', stream, group.name)[1]
end
room = math.min(room, fleet_room, limits.pace and starts_allowed(limits.pace, ready_at) or room)

local function may_start(lane, entry_id, job, extensions, must_park)
  if is_tombstoned(lanes[lane], entry_id) then
    return false
  elseif not extensions then
    return true
  elseif extensions[EXPIRES] and (number_in(extensions[EXPIRES]) or math.huge) < now() then
    bury(group, id_of(job), leaving(job, lane, entry_id), 'expired', 'the job did not start by its deadline')
    return false
  elseif must_park then
    park(group, id_of(job), extensions[KEY], leaving(job, lane, entry_id), entry_id)
    return false
  end
  return not (is_keyed and extensions[KEY]) or pass_key(group, extensions[KEY], job, lane, entry_id)
end

local taken, set_aside, drained, last_read, scanned, bytes = {}, {}, {}, {}, 0, 0
local function can_scan()
  return scanned < MOST_SCANNED and bytes < MAX_BYTES
end

local function take(lane, count, must_park)
  count = math.min(count, MOST_SCANNED - scanned)
  local reply = redis.call('XREADGROUP', 'GROUP', group.name, consumer, 'COUNT', count, 'STREAMS', lanes[lane], '>')
  local entries = reply and reply[1][2] or {}
  drained[lane], scanned, set_aside[lane] = #entries < count, scanned + #entries, set_aside[lane] or {}
  local jobs, headers, keys = {}, {}, {}
  for i, entry in ipairs(entries) do
    local job = job_in(entry[2]) or false
    local extensions = job and extensions_of(job)
    jobs[i], headers[i], keys[#keys + 1] = job, extensions, is_keyed and extensions and extensions[KEY] or nil
    bytes, last_read[lane] = bytes + (job and #job or size_of(entry[2])), entry[1]
  end
  if #keys > 0 then
    load_keys(group, keys)
  end
  for i, entry in ipairs(entries) do
    if may_start(lane, entry[1], jobs[i], headers[i], must_park) then
      taken[#taken + 1] = { lane, entry }
    else
      table.insert(set_aside[lane], entry[1])
    end
  end
end

local function is_drained(rank)
  return not lanes[2 * rank + REDO] or (drained[2 * rank + REDO] and drained[2 * rank + FIRST])
end

local function all_drained()
  return is_drained(NORMAL) and is_drained(HIGH) and is_drained(LOW)
end

-- A lane keeps its turn until it yields a job, so that the scan gets past any number of jobs that have to be parked.
local function take_by_rank(rank, count)
  local goal, side, redo, first = #taken + count, 2 ^ rank, 2 * rank + REDO, 2 * rank + FIRST
  while #taken < goal and can_scan() and not is_drained(rank) do
    local before, is_shared = #taken, not (drained[redo] or drained[first])
    local lane = (drained[redo] or (is_shared and bit.band(sides, side) > 0)) and first or redo
    take(lane, math.ceil((goal - before) / (is_shared and 2 or 1)))
    if #taken > before then
      sides = bit.bor(sides, side) - (lane == first and side or 0)
    end
  end
end

local function take_by_weight()
  local shares = { [NORMAL] = 0, [HIGH] = 0, [LOW] = 0 }
  for _ = #taken + 1, room do
    repeat
      turn = turn % #TURNS + 1
    until not is_drained(TURNS[turn])
    shares[TURNS[turn]] = shares[TURNS[turn]] + 1
  end
  for _, rank in ipairs(STRICT_ORDER) do
    take_by_rank(rank, shares[rank])
  end
end

-- Takes some of the jobs that have waited too long, from the lane with the oldest. Says whether there were any.
local function take_lifted()
  local cutoff, best, oldest, count = string.format('%.0f', math.max(0, now() - limits.lift_after)), nil, nil, 0
  for lane, stream in ipairs(lanes) do
    local reader = groups_on(stream)[group.name]
    local after = '(' .. (reader and reader['last-delivered-id'] or '0-0')
    local late = read_range(stream, after, cutoff, math.min(room - #taken, MOST_LIFTED), MAX_BYTES / #lanes)
    if late[1] and (not oldest or id_below(late[1][1], oldest)) then
      best, oldest, count = lane, late[1][1], #late
    end
  end
  if best then
    take(best, count)
  end
  return best
end

while #taken < room and can_scan() and not all_drained() do
  if not has_priorities(base) then
    take_by_rank(NORMAL, room - #taken)
  elseif not limits.lift_after then
    take_by_weight()
  elseif not take_lifted() then
    for _, rank in ipairs(STRICT_ORDER) do
      take_by_rank(rank, room - #taken)
    end
  end
end

local function key_in(entry)
  local job = job_in(entry[2])
  return job and extensions_of(job)[KEY]
end

-- Where room is scarce, a key's next job is read only after its last has ended, so the key would never be found busy.
-- Parking a run of jobs whose keys have just had a turn lets the scan get to the keys behind them.
local function park_run(lane)
  local count = 1
  while can_scan() do
    local run = 0
    for _, entry in ipairs((read_range(lanes[lane], '(' .. last_read[lane], '+', count, MAX_BYTES - bytes))) do
      if not group.records[key_in(entry) or false] then
        break
      end
      run = run + 1
    end
    if run > 0 then
      take(lane, run, true)
    end
    if run < count then
      return
    end
    count = count * 4
  end
end

-- Parking triples a job's cost, which is not worth it while many keys are getting their turns.
local function has_few_keys()
  local count = 0
  for _ in pairs(group.records or {}) do
    count = count + 1
  end
  return count > 0 and count <= FEW_KEYS
end

for lane = FIRST, is_keyed and has_few_keys() and #lanes or 0, 2 do
  if last_read[lane] and not drained[lane] then
    park_run(lane)
  end
end

flush()
for lane, entry_ids in pairs(set_aside) do
  if #entry_ids > 0 then
    redis.call('XACK', lanes[lane], group.name, unpack(entry_ids))
  end
end
conclude(base, group)
if scanned > 0 then
  ready_at = limits.pace and #taken > 0 and after_starts(limits.pace, ready_at, #taken) or ready_at
  redis.call('HSET', group.state, 'ready_at', ready_at, 'turn', turn, 'sides', sides)
end

-- A tombstone on a pending entry counts, since a worker may have read the entry and not yet looked at the gate.
local function has_live_tombstones(stream)
  local tombstones, MOST_CHECKED = stream .. ':cancelled', 100
  local reader = redis.call('EXISTS', tombstones) == 1 and groups_on(stream)[group.name]
  if not reader then
    return false
  end
  local oldest_pending = redis.call('XPENDING', stream, group.name)[2]
  local from = oldest_pending and '[' .. tombstone_for(oldest_pending) or '+'
  local behind = redis.call('ZRANGE', tombstones, from, '+', 'BYLEX', 'LIMIT', 0, MOST_CHECKED)
  for _, entry_id in ipairs(behind) do
    if redis.call('XPENDING', stream, group.name, entry_id, entry_id, 1)[1] then
      return true
    end
  end
  return #behind == MOST_CHECKED or unread_tombstones(stream, reader) > 0
end

local is_gated = limits.any or has_priorities(base) or has_key_records
is_gated = is_gated or has_live_tombstones(lanes[REDO]) or has_live_tombstones(lanes[FIRST])
if not is_gated then
  redis.call('DEL', group.gate)
end

local next_look = now()
if all_drained() and called == called_before then
  ask_for_hint(base)
  next_look = math.huge
elseif #taken >= fleet_room then
  -- The worker that frees a slot asks again.
  next_look = math.huge
elseif limits.pace and starts_allowed(limits.pace, ready_at) == 0 then
  -- Those who came too late stay away for longer in a large fleet, so that a start costs a few calls.
  local turns_off = #taken == 0 and math.floor(redis.call('HLEN', group.workers) / 4) or 0
  next_look = next_start(limits.pace, ready_at) + turns_off * math.max(limits.pace.interval, limits.pace.slack / 2)
end
if is_keyed or has_key_records then
  next_look = math.min(is_rescanning and now() or next_look, first_due({ ids = group.own .. 'cooling' }) or math.huge)
end
if buried > 0 then
  enforce_dead_cap(group, 2 * buried)
end
local is_contended = is_keyed and (scanned > #taken or last_read[REDO])
-- A job that waits in a worker would start off its pace, hold a slot or a key, or get ahead of a more urgent one.
return { is_gated and 1 or 0, limits.any and 1 or 0, is_contended and 1 or 0, wait_for(next_look), buried, taken }
