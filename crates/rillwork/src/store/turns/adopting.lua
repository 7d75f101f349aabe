-- Starts turns on a running fleet. Workers may already hold jobs from plain reads, and some hear of the gate late.
--
-- So the first call that files notes each lane's last delivered entry, as `filing_after`. A job that is pending up to
-- there may be running, and is *adopted*: it counts for its key and its tenant. A later entry that a worker holds is a
-- *stray*. Its worker sees the gate up and will not start it, so it is taken back, and filed ahead of the unread ones.
local books = require('turns/books')
local budget = require('script/budget')
local commit = require('script/commit')
local entries = require('delivery/entries')
local filing = require('turns/filing')
local header = require('lifecycle/header')
local keys = require('queues/keys')
local lines = require('turns/line/lines')
local mode = require('turns/mode')
local started = require('turns/started')
local adopting = {}

local MOST_PENDING = 250

-- Gives some of a range's pending entries, and whether that is all of them.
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

local function begin(group)
  local marks = ''
  for lane = 1, group.partition.lanes_in_use do
    marks = marks .. ' ' .. lane .. '/' .. ((entries.reader(group, lane) or {}).last or '0-0')
  end
  group.filing_after, group.adopting = marks, '1/-'
  commit.write('HSET', group.state, 'filing_after', marks, 'adopting', group.adopting)
end

local function adopt(group, lane, entry_id, fields)
  local job = fields and header.job_in(fields)
  local name = job and lines.name_in(header.extensions_of(job)) or ''
  if name ~= '' then
    local it, id = books.of(group), job:sub(5, 20)
    if it.started[id] == nil and not started.record_of(group, id) then
      local line = lines.of(it, name)
      started.add(it, id, line, started.stamp_of(entry_id), lane, entry_id)
      lines.review_with_tenant(it, line)
    end
  end
end

-- `group.adopting` is the cursor: a lane, and the start of the range in which to go on.
local function adopt_some(group)
  local first_lane, from = group.adopting:match('^(%d)/(.+)$')
  for lane = tonumber(first_lane), group.partition.lanes_in_use do
    local found, is_whole = pending_in(group, lane, from, filing.began_after(group, lane))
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

-- Adopts some of the jobs that are under way. Says whether all are now known.
function adopting.go_on(group)
  if not group.filing_after then
    begin(group)
  end
  if mode.has_old_records(group) then
    require('format1/unparking').step(group)
    return false
  end
  if group.adopting then
    adopt_some(group)
  end
  return not group.adopting
end

-- Cancelling a stray only asked its worker to stop it, so the job is ended here. Says whether it was cancelled.
local function end_if_cancelled(group, lane, entry_id, fields)
  local stopping = require('lifecycle/stopping')
  local job = stopping.any(group)
    and (header.job_in(fields) or require('lifecycle/wrapping').header_for(group, lane, entry_id, fields))
  local id = job and header.id_of(job)
  if not (id and stopping.has(group, id)) then
    return false
  end
  stopping.clear(group, id)
  local FIRST = require('lifecycle/places').FIRST
  local from = { row = FIRST, lane = lane, entry_id = entry_id, id = id, job = job, is_held = true }
  return require('lifecycle/transition').cancel(group, from, true)
end

-- Files some of a lane's strays. Says whether that was all of them.
function adopting.take_strays(group, lane)
  local found, is_whole = pending_in(group, lane, '(' .. filing.began_after(group, lane), '+')
  local present = {}
  for _, entry in ipairs(found) do
    if not entry[2] then
      commit.gather_last('XACK', keys.lane(group, lane), entry[1], group.name)
    elseif not end_if_cancelled(group, lane, entry[1], entry[2]) then
      present[#present + 1] = entry
    end
  end
  if present[1] then
    filing.file(group, lane, present)
  end
  return is_whole
end

function adopting.is_stray(group, lane, entry_id)
  return group.filing_after and lane % 2 == 0 and entries.is_below(filing.began_after(group, lane), entry_id)
end

-- A rewind makes earlier entries unread again, and needs that no job is running. So nothing is left to adopt.
function adopting.on_rewind(group)
  if mode.is_on(group) and group.filing_after then
    commit.write('HSET', group.state, 'filing_after', ' ')
  end
end

return adopting
