-- Limits for each key.
--
-- A *holder* is a job that counts against its key's concurrency, from its admission until it ends. A job that cannot
-- become one is *parked* under its key. When its turn comes it is *called*: it becomes a holder and goes to a redo
-- lane. A key has a record only while it has holders or parked jobs, or has to wait for its rate.

local KEY_RECORD = '>I4I4I4Bd'
local MOST_CALLED = 500

-- One command for many keys costs much less than one for each.
local function load_keys(group, keys)
  group.records = group.records or {}
  local records, pace = group.records, limits_of(group).key_pace
  for i, stored in ipairs(redis.call('HMGET', group.keys, unpack(keys))) do
    if not records[keys[i]] then
      local record = { held = 0, parked = 0, called = 0, turn = 0, ready_at = 0, is_stored = stored }
      if stored then
        record.held, record.parked, record.called, record.turn, record.ready_at = struct.unpack(KEY_RECORD, stored)
        record.ready_at = within_reach(pace, record.ready_at)
      end
      records[keys[i]] = record
    end
  end
end

local function key_record(group, key)
  if not (group.records and group.records[key]) then
    load_keys(group, { key })
  end
  return group.records[key]
end

local function set_holder(group, id, key, is_called, lane, entry_id)
  defer('HSET', group.holders, id, string.char(is_called and 1 or 0, lane, #entry_id) .. entry_id .. key)
end

local function parse_holder(holder)
  local called, length = byte(holder, 1), byte(holder, 3)
  return sub(holder, length + 4), called == 1
end

-- The lane and the entry on which it was admitted.
local function holder_entry(holder)
  return byte(holder, 2), sub(holder, 4, byte(holder, 3) + 3)
end

local function has_holders(group)
  if group.has_holders == nil then
    group.has_holders = redis.call('EXISTS', group.holders) == 1
  end
  return group.has_holders
end

-- It takes effect in `save_keys`.
local function release(group, id)
  if has_holders(group) then
    group.released = group.released or {}
    group.released[#group.released + 1] = id
  end
end

local function apply_releases(group)
  local ids, keys, were_called, seen = group.released, {}, {}, {}
  for i, holder in ipairs(redis.call('HMGET', group.holders, unpack(ids))) do
    if holder and not seen[ids[i]] then
      seen[ids[i]] = true
      keys[#keys + 1], were_called[#keys + 1] = parse_holder(holder)
    end
  end
  group.released = nil
  if #keys == 0 then
    return
  end
  load_keys(group, keys)
  for i, key in ipairs(keys) do
    local record = group.records[key]
    record.held = record.held > 0 and record.held - 1 or 0
    record.called = were_called[i] and record.called > 0 and record.called - 1 or record.called
  end
  redis.call('HDEL', group.holders, unpack(ids))
end

-- Parked jobs sort by key, then by priority, then by when they became ready.
local function shelf(key, rank)
  return struct.pack('>I2', #key) .. key .. string.char(rank)
end

local function park(group, id, key, job, entry_id)
  local millis, sequence = split_id(entry_id)
  local record, stamp = key_record(group, key), struct.pack('>I6I6', millis, sequence)
  defer('HSET', group.own .. 'parked:jobs', id, stamp .. job)
  defer('ZADD', group.own .. 'parked', 0, shelf(key, rank_of(job)) .. stamp .. id)
  defer('ZADD', group.own .. 'parked:since', millis, id)
  record.parked = record.parked + 1
end

local function remove_parked(group, id, record, member)
  redis.call('ZREM', group.own .. 'parked', member)
  defer('ZREM', group.own .. 'parked:since', id)
  defer('HDEL', group.own .. 'parked:jobs', id)
  record.parked = math.max(0, record.parked - 1)
end

local function discard_parked(group, id)
  local job, stamp = parked_job(group, id)
  local key = extensions_of(job)[KEY]
  remove_parked(group, id, key_record(group, key), shelf(key, rank_of(job)) .. stamp .. id)
end

local function is_cool(limits, record)
  return not limits.key_pace or starts_allowed(limits.key_pace, record.ready_at) > 0
end

-- Under a rate one job is called at a time, or several could wait for a worker and then start together.
local function has_vacancy(limits, record)
  return record.held < (limits.key_concurrency or math.huge) and not (limits.key_pace and record.called > 0)
end

-- Says whether a job that was just read may start. If not, it is stored elsewhere, and its entry is to be acknowledged.
local function pass_key(group, key, job, lane, entry_id)
  local limits, record, id = limits_of(group), key_record(group, key), id_of(job)
  local holder = record.held > 0 and redis.call('HGET', group.holders, id)
  local is_called = holder and select(2, parse_holder(holder))
  if holder and not is_cool(limits, record) then
    -- It counts as called, or the parked jobs would take every start that the rate allows.
    record.called = record.called + (is_called and 0 or 1)
    set_holder(group, id, key, true, REDO, '')
    make_due(group.retry, id, leaving(job, lane, entry_id), math.ceil(record.ready_at))
    return false
  elseif holder then
    record.called = math.max(0, record.called - (is_called and 1 or 0))
  elseif record.parked == 0 and has_vacancy(limits, record) and is_cool(limits, record) then
    record.held = record.held + 1
  else
    park(group, id, key, leaving(job, lane, entry_id), entry_id)
    return false
  end
  set_holder(group, id, key, false, lane, entry_id)
  record.ready_at = limits.key_pace and after_starts(limits.key_pace, record.ready_at, 1) or 0
  return true
end

local function next_parked(group, key, record)
  local function first_between(low, high)
    local from, to = '[' .. shelf(key, low), '(' .. shelf(key, high + 1)
    return redis.call('ZRANGE', group.own .. 'parked', from, to, 'BYLEX', 'LIMIT', 0, 1)[1]
  end
  if not has_priorities(group.base) then
    return first_between(NORMAL, LOW)
  end
  local firsts, lift_after = {}, limits_of(group).lift_after
  local chosen, lifted_since = nil, lift_after and now() - lift_after or -1
  for _, rank in ipairs(STRICT_ORDER) do
    local member = first_between(rank, rank)
    local since = member and struct.unpack('>I6', member, #key + 4)
    if member and since <= lifted_since then
      chosen, lifted_since = member, since - 1
    end
    firsts[rank], chosen = member, chosen or member
  end
  if lift_after or not chosen then
    return chosen
  end
  repeat
    record.turn = record.turn % #TURNS + 1
  until firsts[TURNS[record.turn]]
  return firsts[TURNS[record.turn]]
end

local called, called_bytes = 0, 0
local function call_parked(group, key, record)
  local limits = limits_of(group)
  while record.parked > 0 and has_vacancy(limits, record) and is_cool(limits, record) do
    if called >= MOST_CALLED or called_bytes >= MAX_BYTES then
      return
    end
    local member = next_parked(group, key, record)
    if not member then
      record.parked = 0
      return
    end
    local id = member:sub(-36)
    local job, stamp = parked_job(group, id)
    if job then
      -- Its new entry will not show how long it has waited.
      local is_lifted = limits.lift_after and struct.unpack('>I6', stamp) <= now() - limits.lift_after
      make_ready(group.retry, id, job, is_lifted and has_priorities(group.base) and group.lanes[2 * HIGH + REDO])
      set_holder(group, id, key, true, REDO, '')
      record.held, record.called = record.held + 1, record.called + 1
    end
    remove_parked(group, id, record, member)
    called, called_bytes = called + 1, called_bytes + #(job or '')
  end
end

-- Calls whoever is next for each key that was touched, and saves the records. A key that will need another look
-- without any job ending goes into `cooling`.
local function save_keys(group)
  flush()
  if group.released then
    apply_releases(group)
  end
  if not group.records then
    return
  end
  local limits = limits_of(group)
  for key, record in pairs(group.records) do
    if record.parked > 0 then
      call_parked(group, key, record)
    end
    local pace, is_unused = limits.key_pace, record.held + record.parked == 0
    if is_unused and (not pace or record.ready_at <= now_exact()) then
      if record.is_stored then
        defer('HDEL', group.keys, key)
      end
    else
      local packed = struct.pack(KEY_RECORD, record.held, record.parked, record.called, record.turn, record.ready_at)
      defer('HSET', group.keys, key, packed)
      if is_unused then
        defer('ZADD', group.own .. 'cooling', record.ready_at, key)
      elseif record.parked > 0 and has_vacancy(limits, record) then
        defer('ZADD', group.own .. 'cooling', pace and next_start(pace, record.ready_at) or now(), key)
      end
    end
  end
  flush()
  group.records, group.has_holders = nil, nil
end
