-- What a group knows of each key, for format1/parking.lua.
--
-- A key's record counts the jobs that hold it, that are parked under it and that have been called, and has its rate's
-- time. It exists only while one of those matters. A holder's entry says which key a job holds. Both are changed in
-- memory, and saved before the commit.
local commit = require('script/commit')
local limits = require('flow/limits')
local rate = require('flow/rate')
local key_records = { LAYOUT = '>I4I4I4Bd' }

local function work_of(group)
  if not group.key_work then
    group.key_work = { records = {}, holders = {}, released = {} }
    commit.before(function()
      require('format1/parking').save(group)
    end)
  end
  return group.key_work
end

-- One command for many keys costs much less than one for each.
function key_records.load(group, wanted)
  local work, pace = work_of(group), limits.of(group).key_pace
  for i, stored in ipairs(redis.call('HMGET', group.keys, unpack(wanted))) do
    if not work.records[wanted[i]] then
      local record = { held = 0, parked = 0, called = 0, turn = 0, ready_at = 0, stored = stored }
      if stored then
        record.held, record.parked, record.called, record.turn, record.ready_at =
          struct.unpack(key_records.LAYOUT, stored)
        record.ready_at = rate.within_reach(pace, record.ready_at)
      end
      work.records[wanted[i]] = record
    end
  end
end

function key_records.of(group, key)
  local records = work_of(group).records
  if not records[key] then
    key_records.load(group, { key })
  end
  return records[key]
end

-- `lane` and `entry_id` are those on which the job was admitted.
function key_records.set_holder(group, id, key, is_called, lane, entry_id)
  group.key_work.holders[id] = string.char(is_called and 1 or 0, lane, #entry_id) .. entry_id .. key
end

-- Gives the key, whether the job is called, its lane and its entry.
function key_records.parse_holder(holder)
  local called, lane, length = holder:byte(1, 3)
  return holder:sub(length + 4), called == 1, lane, holder:sub(4, length + 3)
end

-- Lets go of the job's key, if it holds one.
function key_records.release(group, id)
  if group.has_holders == nil then
    group.has_holders = redis.call('EXISTS', group.holders) == 1
  end
  if group.has_holders then
    table.insert(work_of(group).released, id)
  end
end

function key_records.on_ending(group, from)
  key_records.release(group, from.id)
end

-- Only a limit on concurrency keeps a key through a retry.
function key_records.on_retry(group, id)
  if not limits.of(group).key_concurrency then
    key_records.release(group, id)
  end
end

function key_records.apply_releases(group)
  local work, held_keys, were_called = group.key_work, {}, {}
  local ids = work.released
  for i, holder in ipairs(ids[1] and redis.call('HMGET', group.holders, unpack(ids)) or {}) do
    if holder and work.holders[ids[i]] == nil then
      work.holders[ids[i]] = false
      held_keys[#held_keys + 1], were_called[#held_keys + 1] = key_records.parse_holder(holder)
    end
  end
  work.released = {}
  if held_keys[1] then
    key_records.load(group, held_keys)
  end
  for i, key in ipairs(held_keys) do
    local record = work.records[key]
    record.held = record.held > 0 and record.held - 1 or 0
    record.called = were_called[i] and record.called > 0 and record.called - 1 or record.called
  end
end

return key_records
