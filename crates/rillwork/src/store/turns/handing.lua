-- Admission for a group whose jobs take turns: files what is new, and hands out what is next. See turns/books.lua.
local books = require('turns/books')
local budget = require('script/budget')
local clock = require('script/clock')
local commit = require('script/commit')
local fifo = require('turns/order/fifo')
local filing = require('turns/filing')
local lines = require('turns/line/lines')
local rota = require('turns/tenant/rota')
local tenants = require('turns/tenant/tenants')
local handing = {}

local LANE, ID_BYTES = 1, 16
-- Redis keeps a hash of short values as a listpack, which it searches from the start for every field. One value padded
-- to be long makes it a hash table.
local FEW_RECORDS, PADDING = 8, (' '):rep(64)

-- Queues the writes that make jobs pending for the consumer. `taken` lists the `jobs`, and at the same positions the
-- `ids`, first `stamps` and line `names` of those with a key or a tenant. Gives the list that will have their entries'
-- ids.
local function deliver(group, consumer, taken)
  local jobs, ids, stamps, names, stream = taken.jobs, taken.ids, taken.stamps, taken.names, group.redo
  local entry_ids, recorded = {}, taken.recorded
  -- A job with a key or a tenant can be found by its record. Any other needs the stream's index, which costs more.
  if recorded == #jobs then
    commit.expect('XADD', stream, '*', 'job', '')
    commit.step(function()
      local call = redis.call
      for i = 1, #jobs do
        entry_ids[i] = call('XADD', stream, '*', 'job', jobs[i])
      end
    end)
  else
    local REDO, detail = require('lifecycle/places').REDO, { lane = LANE, is_taken = true }
    for i = 1, #jobs do
      entry_ids = REDO:put(group, require('lifecycle/header').id_of(jobs[i]), jobs[i], detail)
    end
  end
  if recorded > 0 then
    commit.expect('HSET', group.started, '', '')
    commit.step(function()
      local pairs_to_set, size, pack = {}, 0, struct.pack
      for i = 1, #jobs do
        if ids[i] then
          local entry_id, name = entry_ids[i], names[i]
          local record = pack(books.STARTED, LANE, #entry_id, entry_id, stamps[i], #name, name)
          pairs_to_set[size + 1], pairs_to_set[size + 2], size = ids[i], record, size + 2
        end
      end
      pairs_to_set[2] = recorded > FEW_RECORDS and pairs_to_set[2] .. PADDING or pairs_to_set[2]
      redis.call('HSET', group.started, unpack(pairs_to_set))
    end)
  end
  -- A server with a limit on pending entries may refuse this. The jobs then return to their lines.
  commit.expect_right('XREADGROUP', 'GROUP', group.name, consumer, 'STREAMS', stream, '>')
  commit.step_at_end(function()
    redis.call('XREADGROUP', 'GROUP', group.name, consumer, 'COUNT', #entry_ids, 'STREAMS', stream, '>')
  end)
  return entry_ids
end

-- The job that a line starts next: its queue, its id, the job and its ticket (see turns/waiting.lua). Gives no id if
-- what was next is outdated.
local function next_of(it, waiting, line)
  local queue, id, job, flags, place, stamp = line, nil, nil, nil, nil, nil
  if line.has_extras or line.ranks then
    queue, id, job, flags, place, stamp = require('turns/order/choosing').queue_of(it, line)
  end
  if queue and not id then
    id, job, flags, place, stamp = waiting.first_fresh(it, queue)
    if id then
      fifo.drop(it, queue, ID_BYTES + 1)
    elseif not require('turns/order/ranks').best(line) then
      waiting.forget(it, line)
    end
  end
  return queue, id, job, flags, place, stamp
end

-- Ends a job or sets it apart if it is past its deadline, and says whether it did.
local function has_expired(pass, it, apart, job)
  local header, FILED = require('lifecycle/header'), require('lifecycle/places').FILED
  local fate = pass.fate_by(header.number_in(header.extensions_of(job)[header.EXPIRES]) or math.huge)
  if fate == 'end' then
    pass.expire(FILED:location_of(job))
  elseif fate == 'apart' then
    require('lifecycle/transition').discard(it.group, FILED:location_of(job))
    apart[#apart + 1] = job
  end
  return fate
end

local function count_rates(pass, it, line, job)
  if pass.is_foreign and pass.is_foreign(job) then
    pass.foreign = pass.foreign + 1
    return
  end
  if line.limit and it.allowed.key_pace then
    require('turns/line/line_extras').count_start(it, line)
  end
  if line.tenant.allowed.pace then
    require('turns/tenant/tenant_extras').count_start(line.tenant)
  end
end

-- Starts up to `most` of a tenant's jobs, each from its next line. Gives how many.
local function take_turn(pass, it, taken, tenant, most)
  local waiting, jobs, starts = require('turns/waiting'), taken.jobs, 0
  local has_rates = pass.is_foreign or it.allowed.key_pace or tenant.allowed.pace
  repeat
    local ring, rank = tenant, 0
    if tenant.ranks then
      ring, rank = require('turns/order/choosing').ring_of(it, tenant)
    end
    local line, next_at = lines.first_in(it, ring, rank)
    if not line then
      break
    end
    fifo.drop(it, ring, next_at)
    line.listed = 0
    local queue, id, job, flags, place, stamp = next_of(it, waiting, line)
    if not id or (flags >= waiting.EXPIRES and has_expired(pass, it, taken.apart, job)) then
      it.skips_left = it.skips_left - 2
    else
      waiting.remove(it, line, queue, id, flags, place, stamp)
      local number = #jobs + 1
      jobs[number], starts = job, starts + 1
      if line.name ~= '' then
        taken.ids[number], taken.names[number], taken.recorded = id, line.name, taken.recorded + 1
        if it.started[id] == false then
          -- A late success of the job's earlier entry has queued its record's deletion. That would run last, and delete
          -- the new record.
          it.started[id] = nil
        end
        taken.stamps[number] = flags % 2 == waiting.RETURNED and place or stamp
        line.held, tenant.running = line.held + (line.limit and 1 or 0), tenant.running + 1
      end
      if has_rates then
        count_rates(pass, it, line, job)
      end
    end
    lines.review(it, line)
  until starts >= most or budget.left <= 0 or not tenants.is_ready(tenant)
  return starts
end

local function hand_out(pass, it)
  local taken, left = { jobs = {}, ids = {}, stamps = {}, names = {}, recorded = 0, apart = {} }, pass.room
  while left > 0 and it.skips_left > 0 and budget.left > 0 do
    local tenant, most = rota.next(it)
    if not tenant then
      break
    end
    local starts = take_turn(pass, it, taken, tenant, most < left and most or left)
    left, it.skips_left = left - starts, it.skips_left - (starts == 0 and 1 or 0)
    rota.note_starts(it, tenant, starts)
    tenants.review(it, tenant)
  end

  local jobs, apart, count = taken.jobs, taken.apart, #taken.jobs
  pass.taken = apart[1] and { unpack(jobs) } or jobs
  for i, job in ipairs(apart) do
    jobs[count + i] = job
  end
  pass.entry_ids = jobs[1] and deliver(it.group, pass.consumer, taken) or {}
  if apart[1] then
    commit.step(function()
      for i, job in ipairs(apart) do
        pass.apart[i] = { LANE, pass.entry_ids[count + i], job }
      end
    end)
  end
end

-- Gives the time of the first timer that is left, and whether there is more upkeep to do at once.
local function keep_up(it, state)
  local first_timer = tonumber(redis.call('ZRANGE', it.group.timers, '0', '0', 'WITHSCORES')[2]) or math.huge
  if first_timer <= clock.exact() then
    first_timer = require('turns/upkeep').fire_timers(it)
  end
  local is_rescanning = state.rescan and require('turns/upkeep').rescan(it, state.rescan)
  if clock.has_passed(1000, state.audited) then
    require('turns/upkeep').audit(it, state.audited)
  end
  return first_timer, is_rescanning
end

-- Fills a `pass` with jobs: see flow/admit.lua.
function handing.fill(pass, state)
  local group = pass.group
  local may_hand_out, has_filed_all = filing.run(group, pass.consumer)
  local it = books.of(group)
  local is_quiet = not next(it.jobs) and not next(it.started)
  if it.has_returned then
    it.has_listed = false
    commit.run()
    it = books.of(group)
  end
  budget.left = math.max(budget.left, budget.BYTES / 2)

  local first_timer, is_rescanning = keep_up(it, state)
  if may_hand_out then
    hand_out(pass, it)
  end
  local has_ready = rota.has_any(it)
  -- Other workers are woken only for jobs that this one has no slot for.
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
