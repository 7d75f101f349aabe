-- The jobs with a key or a tenant that have had their turn. Each has a record for as long as it is running, which is
-- what its key and its tenant count. Under a limit on its key's concurrency a job keeps its record while it waits for a
-- retry or is suspended, until it has returned to its line.
--
-- The record has the lane and the id of its entry, or 0 and nothing while it is not running; the stamp of its first
-- entry; and its line. Ids are 16 bytes here. The loops of turns/handing.lua and turns/ended.lua add and remove these
-- records inline.
local books = require('turns/books')
local lines = require('turns/line/lines')
local started = {}

function started.record_of(group, id)
  local record = group.books and group.books.started[id]
  if record == nil then
    record = redis.call('HGET', group.started, id)
  end
  return record
end

-- The caller reviews the line.
function started.add(it, id, line, stamp, lane, entry_id)
  it.started[id] = struct.pack(books.STARTED, lane, #entry_id, entry_id, stamp, #line.name, line.name)
  line.held = line.held + (line.limit and 1 or 0)
  line.tenant.running = line.tenant.running + (lane > 0 and 1 or 0)
end

-- Gives the job's line and its stamp, if it had a record. The caller reviews the line.
function started.remove(group, id)
  local record = started.record_of(group, id)
  if record then
    local it, lane, _, stamp, name = books.of(group), struct.unpack(books.STARTED, record)
    local line = lines.of(it, name)
    it.started[id], line.held = false, math.max(0, line.held - 1)
    line.tenant.running = math.max(0, line.tenant.running - (lane > 0 and 1 or 0))
    return line, stamp
  end
end

function started.release(group, id)
  local line = started.remove(group, id)
  if line then
    lines.review_with_tenant(group.books, line)
  end
end

function started.stamp_of(entry_id)
  local millis, sequence = require('delivery/entries').split_id(entry_id)
  return millis * require('turns/waiting').PER_MILLI + sequence
end

-- For a job that will have another attempt. It frees its tenant's slot, and keeps its key only under a limit on that
-- key's concurrency.
function started.on_retry(group, from)
  local id, it = from.job:sub(5, 20), books.of(group)
  local line, stamp = started.remove(group, id)
  local extensions = not line and it.allowed.key_concurrency and require('lifecycle/header').extensions_of(from.job)
  if extensions and extensions[lines.KEY] then
    -- The job has no record, since a worker read it before turns began.
    line, stamp = lines.of(it, lines.name_in(extensions)), started.stamp_of(from.entry_id)
  end
  if line and line.limit and it.allowed.key_concurrency then
    started.add(it, id, line, stamp, 0, '')
  end
  if line then
    lines.review_with_tenant(it, line)
  end
end

return started
