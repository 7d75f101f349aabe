-- Takes new entries off a group's streams, and files their jobs.
--
-- Workers may have been reading those streams plainly. So the first call notes each lane's last delivered entry, as
-- `filing_after`. What is pending up to there may be running, and is *adopted*: it counts for its key and its tenant. A
-- later entry that a worker holds is a *stray*. Its worker has seen the gate up and will not start it, so it is taken
-- back, and filed ahead of the unread ones.
local books = require('turns/books')
local budget = require('script/budget')
local commit = require('script/commit')
local entries = require('delivery/entries')
local filed = require('turns/filed')
local header = require('lifecycle/header')
local keys = require('queues/keys')
local lines = require('turns/lines')
local scan = require('flow/scan')
local started = require('turns/started')
local tenants = require('turns/tenants')
local tombstones = require('lifecycle/tombstones')
local filing = {}

local MOST_PENDING = 250
-- Normal priority is last, and gets what the others leave of a call.
local FIRST_LANES = { [2] = { 2 }, [6] = { 4, 6, 2 } }

-- Gives the entries' jobs, with the names of their lines and their deadlines. One with a tombstone has had its ending.
local function jobs_in(group, lane, read)
  local any_tombstones, jobs, names, deadlines = tombstones.any(group, lane), {}, {}, {}
  local mark = group.rewound_to ~= false and require('retention/rewound').mark(group, lane)
  for i = 1, #read do
    local entry_id, fields = read[i][1], read[i][2]
    if not (any_tombstones and tombstones.has(group, lane, entry_id)) then
      local job = header.job_in(fields) or require('lifecycle/wrapping').wrap(group, lane, entry_id, fields)
      job = mark and require('retention/rewound').without_deadline(job, entry_id, mark) or job
      local extensions = header.extensions_of(job)
      jobs[i], names[i] = job, lines.name_in(extensions)
      deadlines[i] = extensions[header.EXPIRES] and filed.deadline_in(extensions)
    end
  end
  return jobs, names, deadlines
end

local function file(group, lane, read)
  local it, jobs, names, deadlines = books.of(group), jobs_in(group, lane, read)
  local entry_ids, wanted, is_wanted, is_redo = {}, {}, {}, lane % 2 == 1
  for i = 1, #read do
    local name = names[i]
    if name and not is_wanted[name] then
      is_wanted[name], wanted[#wanted + 1] = true, name
    end
  end
  lines.load(it, wanted)
  local has_priorities = group.partition.has_priorities
  for i = 1, #read do
    local entry_id, job = read[i][1], jobs[i]
    entry_ids[i] = entry_id
    if job then
      local since, stamp = filed.stamp_of(entry_id)
      stamp = is_redo and select(2, started.remove(group, job:sub(5, 20))) or stamp
      local rank = has_priorities and header.rank_of(job) or 0
      filed.add(it, it.lines[names[i]], header.leaving(job, lane, entry_id), rank, since, stamp, deadlines[i] or 0,
        is_redo)
    end
  end
  for i = 1, #wanted do
    local line = it.lines[wanted[i]]
    lines.review(it, line)
    tenants.review(it, line.tenant)
  end
  commit.write_each_last('XACK', keys.lane(group, lane), entry_ids, group.name)
end

-- Gives some of the entries in a range that are pending, and whether those are all.
local function pending_in(group, lane, from, to)
  local stream, found = keys.lane(group, lane), {}
  local rows = redis.call('XPENDING', stream, group.name, from, to, MOST_PENDING)
  for i, row in ipairs(rows) do
    found[i] = { row[1], entries.fields_at(stream, row[1]) }
    if budget.is_spent() then
      break
    end
  end
  return found, #found == #rows and #rows < MOST_PENDING
end

local function filing_after(group, lane)
  return group.filing_after:match(' ' .. lane .. '/(%S+)') or '0-0'
end

local function begin(group)
  local marks = ''
  for lane = 1, group.partition.lanes_in_use do
    marks = marks .. ' ' .. lane .. '/' .. ((entries.reader(group, lane) or {}).last or '0-0')
  end
  group.filing_after, group.adopting = marks, '1/-'
  commit.write('HSET', group.state, 'filing_after', marks)
end

local function adopt(group, lane, entry_id, fields)
  local job = fields and header.job_in(fields)
  local extensions = job and header.extensions_of(job) or {}
  if extensions[header.KEY] or extensions[header.TENANT] then
    local it, id = books.of(group), job:sub(5, 20)
    if it.started[id] == nil and not started.record_of(group, id) then
      local line = lines.of(it, lines.name_in(extensions))
      started.add(it, id, line, select(2, filed.stamp_of(entry_id)), lane, entry_id)
      lines.review_with_tenant(it, line)
    end
  end
end

-- `adopting` has the lane and the start of the range in which to go on.
local function adopt_some(group)
  local first_lane, from = group.adopting:match('^(%d)/(.+)$')
  for lane = tonumber(first_lane), group.partition.lanes_in_use do
    local found, is_whole = pending_in(group, lane, from, filing_after(group, lane))
    for _, entry in ipairs(found) do
      adopt(group, lane, entry[1], entry[2])
    end
    if not is_whole then
      group.adopting = lane .. '/(' .. found[#found][1]
      return commit.write('HSET', group.state, 'adopting', group.adopting)
    end
    from = '-'
  end
  group.adopting = false
  commit.write('HDEL', group.state, 'adopting')
end

-- Says whether it has taken all.
function filing.take_strays(group, lane)
  local found, is_whole = pending_in(group, lane, '(' .. filing_after(group, lane), '+')
  local present = {}
  for _, entry in ipairs(found) do
    present[#present + 1] = entry[2] and entry or nil
    if not entry[2] then
      commit.gather_last('XACK', keys.lane(group, lane), entry[1], group.name)
    end
  end
  if present[1] then
    file(group, lane, present)
  end
  return is_whole
end

function filing.is_stray(group, lane, entry_id)
  return group.filing_after and lane % 2 == 0 and entries.is_below(filing_after(group, lane), entry_id)
end

-- A rewind has nothing running, and makes earlier entries unread again.
function filing.on_rewind(group)
  if require('turns/mode').is_on(group) and group.filing_after then
    commit.write('HSET', group.state, 'filing_after', ' ')
  end
end

-- Files as much as one call may. Gives whether jobs may be handed out, which takes knowing of all that are under way,
-- and whether it has filed everything.
function filing.run(group, consumer)
  if not group.filing_after then
    begin(group)
  end
  if require('turns/mode').has_old_records(group) then
    require('format1/unparking').step(group)
    return false, false
  end
  if group.adopting then
    adopt_some(group)
  end
  if group.adopting then
    return false, false
  end
  local it = { group = group, consumer = consumer, scanned = 0, drained = {}, last_read = {} }
  function it.judge(lane, read)
    file(group, lane, read)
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
    if scan.can_go_on(it) and filing.take_strays(group, lane) then
      scan.take(it, lane, math.ceil((scan.MOST - it.scanned) / (#first_lanes - i + 1)))
    end
  end
  return true, scan.has_drained_all(it)
end

return filing
