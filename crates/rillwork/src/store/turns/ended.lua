-- Acknowledges jobs that were handed out and have succeeded, and frees their keys and their tenants' slots, many at a
-- time. It is for plain successes, which set off nothing else, on the first redo lane.
local books = require('turns/books')
local commit = require('script/commit')
local lines = require('turns/line/lines')
local tenants = require('turns/tenant/tenants')
local ended = {}

-- The script's arguments from `first` on are the jobs' ids, and then their entries' ids. The work is done, whoever did
-- it, so the only check is that a job's record must still name the entry. Gives how many jobs passed that.
function ended.finish(group, first)
  local argv, count = ARGV, (#ARGV - first + 1) / 2
  local records = redis.call('HMGET', group.started, unpack(argv, first, first + count - 1))
  local it, names, counted, read = books.of(group), {}, 0, struct.unpack
  local changes, known, review = it.started, it.lines, lines.review
  for i = 1, count do
    if records[i] then
      local lane, entry_id, _, name = read(books.STARTED, records[i])
      if lane == 1 and entry_id == argv[first + count + i - 1] then
        counted = counted + 1
        names[counted], changes[argv[first + i - 1]] = name, false
      end
    else
      -- The XACK is only queued, so this keeps the rest of the call from taking the job for running.
      changes[argv[first + i - 1]] = false
    end
  end
  lines.load(it, names)
  for i = 1, counted do
    local line = known[names[i]]
    local tenant, held = line.tenant, line.held
    line.held, tenant.running = held > 0 and held - 1 or 0, tenant.running > 0 and tenant.running - 1 or 0
    review(it, line)
    if tenant.listed == 0 then
      tenants.review(it, tenant)
    end
  end
  commit.write_each_last('XACK', group.redo, { unpack(argv, first + count) }, group.name)
  return counted
end

return ended
