-- Admission for a group whose jobs take turns: files what is new, and hands out what is next. See turns/books.lua.
local books = require('turns/books')
local budget = require('script/budget')
local clock = require('script/clock')
local commit = require('script/commit')
local filed = require('turns/filed')
local filing = require('turns/filing')
local lines = require('turns/lines')
local places = require('lifecycle/places')
local rate = require('flow/rate')
local rota = require('turns/rota')
local started = require('turns/started')
local tenants = require('turns/tenants')
local upkeep = require('turns/upkeep')
local handing = {}

local LANE, sub = 1, string.sub

-- Queues the writes that make these jobs pending for the consumer. `counted` has the line and the stamp of each that
-- needs a record, by its number. Gives the list that will have the ids of their entries.
local function deliver(group, consumer, jobs, counted, stamps)
  local REDO, stream, entry_ids = places.REDO, group.redo, nil
  -- A job's record says where it is, which the stream's index has to for the others.
  local recorded, indexed = { lane = LANE, is_taken = true, is_named = true }, { lane = LANE, is_taken = true }
  for i = 1, #jobs do
    local id = not counted[i] and require('lifecycle/header').id_of(jobs[i])
    entry_ids = REDO:put(group, id, jobs[i], id and indexed or recorded)
  end
  commit.expect('HSET', group.started, '', '')
  commit.step(function()
    local call, size = { 'HSET', group.started }, 2
    for i, line in pairs(counted) do
      local entry_id = entry_ids[i]
      call[size + 1] = sub(jobs[i], 5, 20)
      call[size + 2], size = struct.pack(started.LAYOUT, LANE, stamps[i], #entry_id, entry_id) .. line.name, size + 2
    end
    if size > 2 then
      redis.call(unpack(call))
    end
  end)
  -- A server with a limit on pending entries may refuse this. The jobs then return to their lines.
  commit.expect_right('XREADGROUP', 'GROUP', group.name, consumer, 'STREAMS', stream, '>')
  commit.step_at_end(function()
    redis.call('XREADGROUP', 'GROUP', group.name, consumer, 'COUNT', #jobs, 'STREAMS', stream, '>')
  end)
  return entry_ids
end

local function count_start(pass, line, job)
  local tenant = line.tenant
  line.held, tenant.running = line.held + (line.limit and 1 or 0), tenant.running + 1
  if pass.is_foreign and pass.is_foreign(job) then
    pass.foreign = pass.foreign + 1
    return
  end
  if line.pace then
    line.ready_at = rate.after_starts(line.pace, line.ready_at or 0, 1)
  end
  if tenant.allowed.pace then
    tenants.count_start(tenant)
  end
end

local function hand_out(pass, it)
  local jobs, since_of, counted, stamps, apart, count = {}, {}, {}, {}, {}, 0
  while count < pass.room and it.skips_left > 0 and budget.left > 0 do
    local tenant = rota.next(it)
    if not tenant then
      break
    end
    local line, id, stored, queue = lines.next(it, tenant), nil, nil, nil
    if line then
      id, stored, queue = filed.next(it, line)
    end
    if id then
      local position, since, stamp, deadline = struct.unpack(filed.PREFIX, stored)
      local job, fate = sub(stored, filed.JOB_AT), deadline > 0 and pass.fate_by(deadline)
      if fate == 'end' then
        pass.expire(places.FILED:location_of(stored))
        it.skips_left = it.skips_left - 2
      elseif fate == 'apart' then
        filed.take_out(it, line, queue, id, position, since, stamp)
        apart[#apart + 1], it.skips_left = job, it.skips_left - 2
      else
        filed.take_out(it, line, queue, id, position, since, stamp)
        count = count + 1
        jobs[count], since_of[count] = job, since
        if line.limit or tenant.name ~= '' then
          counted[count], stamps[count] = line, stamp
          count_start(pass, line, job)
        elseif pass.is_foreign and pass.is_foreign(job) then
          pass.foreign = pass.foreign + 1
        end
      end
    else
      it.skips_left = it.skips_left - 1
    end
    if line then
      lines.review(it, line)
    end
    tenants.review(it, tenant)
  end

  pass.taken, pass.ready_since = apart[1] and { unpack(jobs) } or jobs, since_of
  for i, job in ipairs(apart) do
    jobs[count + i] = job
  end
  if jobs[1] then
    pass.entry_ids = deliver(it.group, pass.consumer, jobs, counted, stamps)
    commit.step(function()
      for i, job in ipairs(apart) do
        pass.apart[i] = { LANE, pass.entry_ids[count + i], job }
      end
    end)
  end
end

-- Does its part of a pass, as flow/admit.lua describes it.
function handing.fill(pass, state)
  local group = pass.group
  local may_hand_out, has_filed_all = filing.run(group, pass.consumer)
  local it = books.of(group)
  local is_quiet = not next(it.jobs) and not next(it.started)
  if it.has_returned then
    -- Their order is the server's.
    it.has_listed = false
    commit.run()
    it = books.of(group)
  end
  budget.left = math.max(budget.left, budget.BYTES / 2)

  local first_timer = upkeep.fire_timers(it)
  local is_rescanning = state.rescan and upkeep.rescan(it, state.rescan)
  if clock.has_passed(1000, state.audited) then
    upkeep.audit(it, state.audited)
  end
  if may_hand_out then
    hand_out(pass, it)
  end
  local has_ready = rota.has_any(it)
  -- Others are told only of what this worker has no slot for.
  it.has_listed = has_ready and pass.is_bound_by_slots and #pass.taken == pass.room
  books.save(it)

  pass.has_unfiled = not has_filed_all or is_rescanning
  pass.is_drained = not has_ready and not pass.has_unfiled
  pass.has_found_nothing = is_quiet and not pass.taken[1]
  pass.look_at = is_rescanning and clock.now() or math.min(first_timer, it.first_timer)
  pass.is_gated = not (pass.is_drained and pass.has_found_nothing and require('turns/mode').turn_off_if_unused(group))
  pass.takes_turns = pass.is_gated and may_hand_out
end

return handing
