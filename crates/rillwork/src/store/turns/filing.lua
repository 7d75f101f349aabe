-- Takes new entries off a group's streams, and files their jobs.
local books = require('turns/books')
local commit = require('script/commit')
local keys = require('queues/keys')
local lines = require('turns/line/lines')
local scan = require('flow/scan')
local tenants = require('turns/tenant/tenants')
local filing = {}

-- The lanes of first deliveries, by the number of lanes in use. Normal priority is last, and gets the reads that the
-- others leave.
local FIRST_LANES = { [2] = { 2 }, [6] = { 4, 6, 2 } }
local NO_ENTRY, byte, sub = 16, string.byte, string.sub

-- The entry's job as it is to be filed, or nil if the job has already ended.
local function cleaned(group, lane, entry_id, fields)
  local header = require('lifecycle/header')
  if require('lifecycle/tombstones').has(group, lane, entry_id) then
    return nil
  end
  local job = header.job_in(fields)
  local mark = group.rewound_to ~= false and require('retention/rewound').mark(group, lane)
  if not job or header.size_of(job) ~= header.PREFIX_BYTES + struct.unpack('>I3', job, 26) then
    return require('lifecycle/wrapping').wrap(group, lane, entry_id, fields)
  end
  job = mark and require('retention/rewound').without_deadline(job, entry_id, mark) or job
  return header.without(job, header.TICKET)
end

-- The name of a job's line, and whether it has a deadline. Most jobs have no extensions but a tenant and a key, and
-- then those bytes are the name.
local function line_in(job, records)
  local tag, high, low = byte(records, 1, 3)
  local key_at = tag == lines.TENANT and low and 4 + 256 * high + low or 1
  if key_at > 1 then
    tag, high, low = byte(records, key_at, key_at + 2)
  end
  if #records == key_at - 1 or (tag == lines.KEY and low and #records == key_at + 2 + 256 * high + low) then
    return records, false
  end
  local header = require('lifecycle/header')
  local extensions = header.extensions_of(job)
  return lines.name_in(extensions), extensions[header.EXPIRES] ~= nil
end

-- Gives four tables by an entry's position in `read`: its job, the size of the job's extensions, the name of its line,
-- and whether it has a deadline. A fifth lists each line's name once.
local function jobs_in(group, lane, read)
  local jobs, sizes, names, expiring, wanted, is_wanted = {}, {}, {}, {}, {}, {}
  local needs_care = lane % 2 == 1 or group.rewound_to ~= false or require('lifecycle/tombstones').any(group, lane)
  for i = 1, #read do
    local fields = read[i][2]
    local job = fields[2]
    local high, middle, low = byte(job, 26, 28)
    local size = low and (high * 256 + middle) * 256 + low
    if needs_care or fields[3] or fields[1] ~= 'job' or not size or sub(job, 1, 2) ~= '\193\1' or #job < 28 + size then
      job = cleaned(group, lane, read[i][1], fields)
      size = job and struct.unpack('>I3', job, 26)
    end
    if job then
      local name, has_deadline = line_in(job, sub(job, 29, 28 + size))
      jobs[i], sizes[i], names[i] = job, size, name
      if has_deadline then
        expiring[i] = true
      end
      if not is_wanted[name] then
        is_wanted[name], wanted[#wanted + 1] = true, name
      end
    end
  end
  return jobs, sizes, names, expiring, wanted
end

-- Acknowledges entries that are pending, and files their jobs. A job from a redo lane counts as returned: see
-- turns/waiting.lua.
function filing.file(group, lane, read)
  local waiting, it = require('turns/waiting'), books.of(group)
  local jobs, sizes, names, expiring, wanted = jobs_in(group, lane, read)
  lines.load(it, wanted)
  local known, add, has_priorities, entry_ids = it.lines, waiting.add, group.partition.has_priorities, {}
  local is_redo, time = lane % 2 == 1, '-'
  local arrival = { millis = 0, sequence = 0, is_origin = false, rank = 0, flags = 0, first_stamp = 0 }
  for i = 1, #read do
    local entry_id, job = read[i][1], jobs[i]
    entry_ids[i] = entry_id
    if job then
      -- An id is slow to parse, and neighbours mostly have the same time.
      if sub(entry_id, 1, #time) ~= time then
        time = entry_id:match('^%d+%-')
        arrival.millis = sub(time, 1, -2) + 0
      end
      local job_flags = byte(job, 4)
      arrival.sequence, arrival.flags = sub(entry_id, #time + 1) + 0, expiring[i] and waiting.EXPIRES or 0
      arrival.is_origin = not is_redo and job_flags % (2 * NO_ENTRY) < NO_ENTRY
      if has_priorities then
        arrival.rank = require('lifecycle/header').rank_of(job)
      end
      if is_redo then
        local started = require('turns/started')
        arrival.first_stamp = select(2, started.remove(group, sub(job, 5, 20))) or started.stamp_of(entry_id)
        arrival.flags = arrival.flags + waiting.RETURNED
      end
      add(it, known[names[i]], job, sizes[i], arrival)
    end
  end
  for i = 1, #wanted do
    local line = known[wanted[i]]
    lines.review(it, line)
    if line.tenant.listed == 0 then
      tenants.review(it, line.tenant)
    end
  end
  commit.write_each_last('XACK', keys.lane(group, lane), entry_ids, group.name)
end

-- Where a lane had been read to when filing began: see turns/adopting.lua.
function filing.began_after(group, lane)
  return group.filing_after:match(' ' .. lane .. '/(%S+)') or '0-0'
end

local function has_taken_strays(group, lane)
  local from = '(' .. filing.began_after(group, lane)
  return not redis.call('XPENDING', keys.lane(group, lane), group.name, from, '+', '1')[1]
    or require('turns/adopting').take_strays(group, lane)
end

-- Files as much as one call may. Gives whether jobs may be handed out, which they may once all jobs under way are
-- known, and whether it has filed everything.
function filing.run(group, consumer)
  local has_begun = group.filing_after and not group.adopting and not require('turns/mode').has_old_records(group)
  if not (has_begun or require('turns/adopting').go_on(group)) then
    return false, false
  end
  local it = { group = group, consumer = consumer, scanned = 0, drained = {}, last_read = {} }
  function it.judge(lane, read)
    filing.file(group, lane, read)
  end
  for lane = 1, group.partition.lanes_in_use, 2 do
    if scan.can_go_on(it) then
      scan.take(it, lane, scan.MOST)
    end
    if not it.drained[lane] then
      return false, false
    end
  end
  local first_lanes = FIRST_LANES[group.partition.lanes_in_use]
  for i, lane in ipairs(first_lanes) do
    if scan.can_go_on(it) and has_taken_strays(group, lane) then
      scan.take(it, lane, math.ceil((scan.MOST - it.scanned) / (#first_lanes - i + 1)))
    end
  end
  return true, scan.has_drained_all(it)
end

return filing
