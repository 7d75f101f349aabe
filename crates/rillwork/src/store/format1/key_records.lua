-- What a group knows of each key, for format1/parking.lua.
--
-- A key's record counts the jobs that hold it, that are parked under it and that have been called, and has its rate's
-- time. It exists only while one of those matters. A holder's entry says which key a job holds. Both are changed in
-- memory, and saved before the commit.
local commit = require('script/commit')
local limits = require('flow/limits')
local rate = require('flow/rate')
local server = require('script/server')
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
  local records, pace = work_of(group).records, limits.of(group).key_pace
  local all_stored = redis.call('HMGET', group.keys, unpack(wanted))
  server.note_type(group.keys, 'hash')
  for i = 1, #wanted do
    local key, stored = wanted[i], all_stored[i]
    if not records[key] then
      local held, parked, called, turn, ready_at = 0, 0, 0, 0, 0
      if stored then
        held, parked, called, turn, ready_at = struct.unpack(key_records.LAYOUT, stored)
        ready_at = pace and rate.within_reach(pace, ready_at) or 0
      end
      records[key] =
        { held = held, parked = parked, called = called, turn = turn, ready_at = ready_at, stored = stored }
    end
  end
end

function key_records.of(group, key)
  local records = (group.key_work or work_of(group)).records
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
    local released = (group.key_work or work_of(group)).released
    released[#released + 1] = id
  end
end

-- Only a limit on concurrency keeps a key through a retry.
function key_records.on_retry(group, id)
  if not limits.of(group).key_concurrency then
    key_records.release(group, id)
  end
end

function key_records.apply_releases(group)
  local work, held_keys, were_called, count = group.key_work, {}, {}, 0
  local ids, changed, records = work.released, work.holders, work.records
  local holders = ids[1] and redis.call('HMGET', group.holders, unpack(ids))
  for i = 1, #ids do
    if holders[i] and changed[ids[i]] == nil then
      count, changed[ids[i]] = count + 1, false
      held_keys[count], were_called[count] = key_records.parse_holder(holders[i])
    end
  end
  work.released = {}
  if count > 0 then
    key_records.load(group, held_keys)
  end
  for i = 1, count do
    local record = records[held_keys[i]]
    record.held = record.held > 0 and record.held - 1 or 0
    if were_called[i] and record.called > 0 then
      record.called = record.called - 1
    end
  end
end

return key_records
