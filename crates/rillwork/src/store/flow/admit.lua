-- Reads jobs and decides in the same step which of them may start, which is what keeps limits and order across workers.
--
-- Say a group may run 3 jobs at once and 1 for each key, and has 1 running, with key `a`. A worker with 10 free slots
-- asks, so there is room for 2. The stream has these entries:
--
--   a2   key a, which is busy     parked under its key
--   b1   cancelled                dropped
--   c1   past its deadline        made a dead letter
--   d1   key d                    starts, and holds d
--   e1   no key                   starts, which fills the room
--
-- The first three are acknowledged here, and the worker gets the last two. It need not ask again until one has ended.
--
-- Keys: the partition. Arguments: group; consumer; most jobs; the limits that the worker declares, if any; and to leave
--   expired jobs to the worker, `among` the others or `apart` from them and their limits.
-- Reply: {whether the gate is still up; whether jobs must not be read ahead; whether keys are contended; whether these
--   jobs have used up the rate; microseconds until it pays to ask again, or -1 to wait for a hint; how many jobs had
--   expired; then three lists, with each job's lane, its entry's id, and itself or else its entry's fields; a list of
--   those three for each job apart}. A list for each job that may start would cost much more.
local clock = require('script/clock')
local commit = require('script/commit')
local header = require('lifecycle/header')
local keys = require('queues/keys')
local limits = require('flow/limits')
local meta = require('queues/meta')
local rate = require('flow/rate')
local scan = require('flow/scan')
local server = require('script/server')
local tombstones = require('lifecycle/tombstones')
local group, consumer = meta.open_group(KEYS[1], ARGV[1]), ARGV[2]
local partition = group.partition

local paused_until, ready_at, turn, sides, read_to, declared, override, rewound_to =
  unpack(redis.call('HMGET', group.state, 'paused_until', 'ready_at', 'turn', 'sides', 'read_to', 'limits', 'override',
    'rewound'))
if (tonumber(paused_until) or 0) > clock.now() then
  return { 1, 1, 0, 0, clock.wait_for(math.min(tonumber(paused_until), clock.now() + clock.DAY)), 0, {}, {}, {}, {} }
end

-- After a loss of data a producer may register the group and add jobs before any worker has declared its limits again.
if (ARGV[4] or '') ~= '' and not declared and meta.registered_at(group) > 0 then
  declared = ARGV[4]
  commit.write('HSET', group.state, 'limits', declared)
  commit.write('HSET', partition.meta, 'scripted', 1)
  require('flow/gate').raise(group)
end
local allowed = limits.parse(override or declared)
group.limits, group.rewound_to = allowed, rewound_to
local pace, is_keyed = allowed.pace, allowed.key_concurrency or allowed.key_pace
local has_key_records = redis.call('EXISTS', group.keys, group.cooling) > 0
local parking = (is_keyed or has_key_records) and require('format1/parking')
local is_rescanning = has_key_records and parking.tend(group)

local fleet_room = allowed.concurrency or math.huge
for lane = 1, allowed.concurrency and partition.lanes_in_use or 0 do
  fleet_room = fleet_room - redis.call('XPENDING', keys.lane(group, lane), group.name)[1]
end
local was_ready_at = tonumber(ready_at) or 0
ready_at = rate.within_reach(pace, was_ready_at)

local lanes, entry_ids, taken, expired, apart = {}, {}, {}, 0, {}

-- The location of the entry that is being judged.
local from = { is_held = true, row = nil, lane = nil, entry_id = nil, id = nil, job = nil }

local function locate(lane, entry_id, job)
  if lane ~= from.lane then
    local places = require('lifecycle/places')
    from.lane, from.row = lane, lane % 2 == 1 and places.REDO or places.FIRST
  end
  from.entry_id, from.id, from.job = entry_id, job and header.id_of(job), job
  return from
end

local function has_expired(lane, entry_id, job, deadline)
  deadline = ARGV[5] ~= 'among' and header.number_in(deadline)
  if deadline and deadline < clock.now() and ARGV[5] == 'apart' then
    apart[#apart + 1] = { lane, entry_id, job }
    return true
  elseif deadline and deadline < clock.now() then
    local ending = { state = 'dead', reason = 'expired', error = 'the job did not start by its deadline' }
    require('lifecycle/transition').finish(group, locate(lane, entry_id, header.leaving(job, lane, entry_id)), ending)
    expired = expired + 1
    return true
  end
end

local function judge(lane, read, must_park)
  local any_tombstones, jobs, deadlines, job_keys, all_keys = tombstones.any(group, lane), {}, {}, {}, {}
  local rewound = rewound_to and require('retention/rewound')
  local mark = rewound and rewound.mark(group, lane)
  for i = 1, #read do
    local job = header.job_in(read[i][2])
    if job then
      job = mark and rewound.without_deadline(job, read[i][1], mark) or job
      local extensions = header.extensions_of(job)
      local key = is_keyed and extensions[header.KEY]
      jobs[i] = job
      if key then
        job_keys[i], all_keys[#all_keys + 1] = key, key
      end
      if extensions[header.EXPIRES] then
        deadlines[i] = extensions[header.EXPIRES]
      end
    end
  end
  if all_keys[1] then
    parking.load_keys(group, all_keys)
  end
  for i = 1, #read do
    local entry_id, job, key = read[i][1], jobs[i], job_keys[i]
    if any_tombstones and tombstones.has(group, lane, entry_id) then
      -- It has had its ending.
      require('lifecycle/transition').discard(group, locate(lane, entry_id))
    elseif not (deadlines[i] and has_expired(lane, entry_id, job, deadlines[i]))
      and (not key or parking.pass(group, key, locate(lane, entry_id, job), must_park)) then
      local number = #taken + 1
      lanes[number], entry_ids[number], taken[number] = lane, entry_id, job or read[i][2]
    end
  end
end

-- With more room than one call scans, low priority would lose its turns, since it is read last.
local room = math.min(tonumber(ARGV[3]), scan.MOST, fleet_room)
room = pace and math.min(room, rate.starts_allowed(pace, ready_at)) or room
turn, sides = tonumber(turn) or 0, tonumber(sides) or 0
local it = {
  group = group, consumer = consumer, room = room, taken = taken, judge = judge, turn = turn, sides = sides,
  scanned = 0, drained = {}, last_read = {}, read_to = {},
}
scan.fill(it, allowed.lift_after, read_to)
if is_keyed then
  parking.park_runs(it)
end

ready_at = pace and #taken > 0 and rate.after_starts(pace, ready_at, #taken) or ready_at
local positions = scan.positions(it)
local has_turned = it.scanned > 0 and (it.turn ~= turn or it.sides ~= sides)
if has_turned or ready_at ~= was_ready_at or positions ~= (read_to or '') then
  server.note_type(group.state, 'hash')
  commit.write('HSET', group.state, 'ready_at', ready_at, 'turn', it.turn, 'sides', it.sides, 'read_to', positions)
end

local is_gated = allowed.any or partition.has_priorities or has_key_records
  or tombstones.are_ahead(group, 1) or tombstones.are_ahead(group, 2)
  or (rewound_to and require('retention/rewound').is_ahead(group))
if not is_gated then
  require('flow/gate').lower(group)
end

-- Those who came too late stay away for longer in a large fleet, so that a start costs a few calls.
local function time_off(missed_pace)
  return math.floor(redis.call('HLEN', group.workers) / 4) * math.max(missed_pace.interval, missed_pace.slack / 2)
end

local key_work_at, has_called = math.huge, false
if parking then
  key_work_at, has_called = parking.plan(group)
end
if allowed.key_pace and key_work_at < math.huge and it.scanned == 0 and not has_called then
  local on_duty = redis.call('HGET', group.state, 'on_duty') or consumer
  key_work_at = key_work_at + (require('lease/workers').is_among(on_duty, consumer) and 0 or time_off(allowed.key_pace))
end
local next_look, has_spent_rate = clock.now(), false
if scan.has_drained_all(it) and not has_called then
  commit.after(function()
    require('delivery/hints').note_idle(group, consumer)
  end)
  next_look = math.huge
elseif #taken >= fleet_room then
  -- The worker that frees a slot asks again.
  next_look = math.huge
elseif pace and rate.starts_allowed(pace, ready_at) == 0 then
  has_spent_rate = #taken > 0
  next_look = rate.next_start(pace, ready_at) + (has_spent_rate and 0 or time_off(pace))
end
next_look = math.min(is_rescanning and clock.now() or next_look, key_work_at)

meta.note_if_large(partition)
commit.run()
local is_contended = is_keyed and (it.scanned > #taken or it.last_read[1])
-- A job that waits in a worker would start off its pace, hold a slot or a key, or get ahead of a more urgent one.
return {
  is_gated and 1 or 0, allowed.any and 1 or 0, is_contended and 1 or 0, has_spent_rate and 1 or 0,
  clock.wait_for(next_look), expired, lanes, entry_ids, taken, apart,
}
