-- The one way in for a new job, but for the shortcut in enqueue_ready.lua.

local NOW, AFTER, AT = 0, 1, 2
local REFUSED = '!'

local function due_for(mode, time)
  return mode == AFTER and due_after(time) or math.max(time, now())
end

-- The address of the job that makes a new one a duplicate, and whether the new one replaces it.
local function holder_of(delayed, lock, kind)
  local address = redis.call('GET', lock)
  local id, rank, entry_id = (address or ''):match('^([%x-]+)~(%d)~%d~([%d-]*)$')
  -- Only a key that is held for a time expires. That is the holder's choice, whatever the new job asks for.
  if not id or redis.call('PTTL', lock) >= 0 then
    return id and address
  elseif kind == DEBOUNCED then
    return redis.call('HEXISTS', delayed.jobs, id) == 1 and address, true
  end
  -- The key is not trusted by itself, so that no mishap can block a job for good.
  return locate(group_of(delayed.base, primary_of(delayed.base)), id, 2 * rank + FIRST, entry_id) and address
end

-- `mode` is 0 for now, 1 for after `time`, and 2 for at `time`. Gives the job's entry id, or `-` if it has none that
-- its handle should name, or `=` and an address for a duplicate, or `!` if there is no room.
local function add_job(delayed, job, mode, time, has_room)
  local extensions = extensions_of(job)
  if extensions[TIME_TO_START] then
    job = with_due_time(job, extensions, due_for(mode, time))
  end
  local lock, kind, window = lock_in(delayed.base, extensions)
  local address, replaces
  if lock then
    address, replaces = holder_of(delayed, lock, kind)
  end
  if address and replaces then
    local id = address:sub(1, 36)
    local replacement = job:sub(1, 4) .. redis.call('HGET', delayed.jobs, id):sub(5, 20) .. job:sub(21)
    make_due(delayed, id, replacement, due_for(mode, time))
    address = address_of(replacement, extensions, '')
    redis.call('SET', lock, address)
  end
  if address then
    return '=' .. address
  elseif not has_room then
    return REFUSED
  end

  local entry_id, is_named = '', mode == NOW and not has_flag(job, NO_ENTRY)
  if mode ~= NOW then
    make_due(delayed, id_of(job), job, due_for(mode, time))
  elseif is_named then
    entry_id, made_ready = redis.call('XADD', stream_for(delayed, job), '*', 'job', job), true
  else
    make_ready(delayed, id_of(job), job)
    -- A duplicate later in this script has to find it.
    if lock then
      flush()
    end
  end
  if lock then
    redis.call('SET', lock, address_of(job, extensions, entry_id))
    if kind == UNIQUE_FOR_A_TIME then
      redis.call('PEXPIRE', lock, window)
    end
  end
  return is_named and entry_id or '-'
end
