-- The jobs with a key or a tenant that have had their turn. Each has a record for as long as it is running, which is
-- what its key and its tenant count. Under a limit on its key's concurrency it keeps that while it waits for a retry or
-- is suspended, until it has returned to its line.
--
-- The record has the lane and the id of its entry, or 0 and nothing while it is not running; its stamp; and its line.
local books = require('turns/books')
local commit = require('script/commit')
local header = require('lifecycle/header')
local lines = require('turns/lines')
local tenants = require('turns/tenants')
local started = { LAYOUT = '>BI7Bc0' }

local LAYOUT, sub = started.LAYOUT, string.sub

function started.record_of(group, id)
  local record = group.books and group.books.started[id]
  if record == nil then
    record = group.format > 1 and redis.call('HGET', group.started, id)
  end
  return record
end

-- The caller reviews the line.
function started.add(it, id, line, stamp, lane, entry_id)
  it.started[id] = struct.pack(LAYOUT, lane, stamp, #entry_id, entry_id) .. line.name
  line.held = line.held + (line.limit and 1 or 0)
  line.tenant.running = line.tenant.running + (lane > 0 and 1 or 0)
end

local function count_out(line, lane)
  local tenant = line.tenant
  line.held = line.held > 0 and line.held - 1 or 0
  tenant.running = lane > 0 and tenant.running > 0 and tenant.running - 1 or tenant.running
end

-- Gives the job's line and its stamp, if it had a record. The caller reviews the line.
function started.remove(group, id)
  local record = started.record_of(group, id)
  if record then
    local it, lane, stamp, _, at = books.of(group), struct.unpack(LAYOUT, record)
    local line = lines.of(it, sub(record, at))
    it.started[id] = false
    count_out(line, lane)
    return line, stamp
  end
end

-- `id` is bytes, as everywhere in these modules.
function started.release(group, id)
  local line = started.remove(group, id)
  if line then
    lines.review_with_tenant(group.books, line)
  end
end

-- A job's attempt is over, and another will follow.
function started.on_retry(group, from)
  local id, it = sub(from.job, 5, 20), books.of(group)
  local line, stamp = started.remove(group, id)
  local extensions = not line and it.allowed.key_concurrency and header.extensions_of(from.job)
  if extensions and extensions[header.KEY] then
    -- It was taken before jobs took turns.
    line, stamp = lines.of(it, lines.name_in(extensions)), select(2, require('turns/filed').stamp_of(from.entry_id))
  end
  if line and line.limit and it.allowed.key_concurrency then
    started.add(it, id, line, stamp, 0, '')
  end
  if line then
    lines.review_with_tenant(it, line)
  end
end

-- Ends plain successes on the first redo lane. The script's arguments from `first` on are their ids, and then those of
-- their entries. The work is done, whoever did it, so the only fence is that a record must still name the entry. Gives
-- how many did.
function started.finish(group, first)
  local argv, count = ARGV, (#ARGV - first + 1) / 2
  local records = redis.call('HMGET', group.started, unpack(argv, first, first + count - 1))
  local it, names, ended = books.of(group), {}, 0
  local changes = it.started
  for i = 1, count do
    local record = records[i]
    if record then
      local lane, _, entry_id, at = struct.unpack(LAYOUT, record)
      if lane == 1 and entry_id == argv[first + count + i - 1] then
        ended = ended + 1
        names[ended], changes[argv[first + i - 1]] = sub(record, at), false
      end
    else
      -- So that this call does not take it for running.
      changes[argv[first + i - 1]] = false
    end
  end
  lines.load(it, names)
  for i = 1, ended do
    local line = it.lines[names[i]]
    count_out(line, 1)
    lines.review(it, line)
    if line.tenant.listed == 0 then
      tenants.review(it, line.tenant)
    end
  end
  commit.write_each_last('XACK', group.redo, { unpack(argv, first + count) }, group.name)
  return ended
end

return started
