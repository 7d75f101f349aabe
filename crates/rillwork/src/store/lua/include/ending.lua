-- What has to happen, once, however a job ends for a group.

-- For the record of a cancelled job that is not tracked, and for the steps of a job that may run again.
local KEEP_CANCELLED, KEEP_NOTES = DAY, 30 * DAY
local UNIQUE_UNTIL_ENDED, UNIQUE_FOR_A_TIME, DEBOUNCED = 1, 2, 3
-- The first byte of an outbox row is a mode of `add_job`, or this.
local BATCH_REPORT = 9
local BATCH_ENDINGS = { done = 0, dead = 1, cancelled = 2, expired = 3 }

-- The group with the empty name stands for all, for a job that ends before any has seen it.
local function record_of(group, id)
  return (group.name == '' and group.base or group.own) .. 'job:' .. id
end

local function is_primary(group)
  if group.is_primary == nil then
    group.is_primary = group.name == '' or primary_of(group.base) == group.name
  end
  return group.is_primary
end

-- Gives the key that names the job which holds a unique key, the kind of uniqueness, and its time.
local function lock_in(base, extensions)
  local unique = extensions[UNIQUE]
  if unique and #unique > 9 then
    local kind, millis = struct.unpack('>BI8', unique)
    return base .. 'unique:' .. unique:sub(10), kind, millis
  end
end

-- What a handle needs of a job: its id, priority, whether it is tracked, and its first entry.
local function address_of(job, extensions, entry_id)
  return table.concat({ id_of(job), rank_of(job), extensions[TRACK] and 1 or 0, entry_id }, '~')
end

local has_posted = false
local function post(base, target, row)
  redis.call('XADD', base .. 'outbox:' .. target, '*', 'row', row)
  redis.call('SADD', base .. 'outboxes', target)
  has_posted = true
end

local awaited = {}
local function write_record(group, id, job, keep, state, fields)
  local record, is_noted = record_of(group, id), has_flag(job, NOTED)
  if is_noted and state == 'dead' then
    -- A replay resumes from the steps.
    keep = math.max(keep or 0, KEEP_NOTES)
  elseif is_noted then
    local progress = redis.call('HGET', record, 'progress')
    redis.call('UNLINK', record)
    if progress then
      fields[#fields + 1], fields[#fields + 2] = 'progress', progress
    end
  end
  keep = keep or (state == 'cancelled' and KEEP_CANCELLED)
  if keep then
    redis.call('HSET', record, 'state', state, unpack(fields))
    redis.call('PEXPIRE', record, keep)
  end
end

-- Whatever this acts on must be in `Envelope::has_ties`, or a success would not come here.
-- `state` is `done`, `dead` or `cancelled`, and `fields` go into the job's record if it has one.
local function finish(group, id, job, state, fields, reason)
  local extensions = extensions_of(job)
  local keep = number_in(extensions[TRACK])
  if keep or state == 'cancelled' or has_flag(job, NOTED) then
    write_record(group, id, job, keep, state, fields or {})
  end
  awaited[#awaited + 1] = keep and id or nil
  release(group, id)

  local lock, kind = lock_in(group.base, extensions)
  if lock and kind ~= UNIQUE_FOR_A_TIME and is_primary(group) and (redis.call('GET', lock) or ''):sub(1, #id) == id then
    redis.call('DEL', lock)
  end
  local batch = extensions[BATCH]
  if batch and #batch > 36 and is_primary(group) then
    local ending = BATCH_ENDINGS[reason == 'expired' and reason or state]
    post(group.base, batch:sub(37), struct.pack('>Bc36c16B', BATCH_REPORT, batch, job:sub(5, 20), ending))
  end
end

local buried = 0
local function bury(group, id, job, reason, message)
  local letter = redis.call('XADD', group.dead, '*', 'id', id, 'reason', reason, 'error', message, 'job', job)
  redis.call('HSET', group.dead_ids, id, letter)
  buried = buried + 1
  finish(group, id, job, 'dead', { 'reason', reason, 'error', message }, reason)
end

-- Ends a script that may have finished jobs of these groups.
local function conclude(base, ...)
  for _, group in ipairs({ ... }) do
    save_keys(group)
  end
  publish(base)
  if #awaited > 0 then
    redis.pcall('SPUBLISH', base .. 'results', table.concat(awaited, ' '))
  end
end
