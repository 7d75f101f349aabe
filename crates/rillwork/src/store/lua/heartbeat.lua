-- Includes: prelude, shared, workers, history.
-- Publishes a worker's lease on each of its partitions, and says what needs doing there. About once a second one worker
-- of a group also gets the turn to tidy up, so that the cost does not grow with the square of the fleet.
-- Keys: the partitions. Arguments: group; consumer; lease; then for each partition an empty string, or the number of a
--   batch of counts for its history, which is sent until it is answered, with the jobs done, failed and dead.
-- Reply: {now, a report for each partition}. A report is {0} where the group must be registered again, or
--   {when the group was registered, whether silent workers hold jobs, microseconds until the next due time or -1,
--   the lanes to trim, the length of the list of shards, whether the group has other workers,
--   whether there are priorities, whether the gate is up, whether the group is paused, whether the outbox has rows,
--   {{lane, entry id}...} of this worker's jobs that are cancelled, microseconds until a schedule's tick or -1}.
local name, consumer, lease = ARGV[1], ARGV[2], tonumber(ARGV[3])
local TURN, MOST_STOPPED = 900, 250

-- Removes silent workers that hold nothing, and says whether any still hold something.
local function tidy(group)
  local workers, holding = as_map(redis.call('HGETALL', group.workers)), {}
  for _, stream in ipairs(lanes_in_use(group)) do
    for _, info in ipairs(redis.call('XINFO', 'CONSUMERS', stream, name)) do
      local peer = as_map(info)
      if not is_alive(parse_worker(workers[peer.name])) then
        if peer.pending > 0 then
          holding[peer.name] = true
        else
          redis.call('XGROUP', 'DELCONSUMER', stream, name, peer.name)
        end
      end
    end
  end
  for peer, record in pairs(workers) do
    if not holding[peer] and not is_alive(parse_worker(record)) then
      redis.call('HDEL', group.workers, peer)
      redis.call('HDEL', group.state, 'alone:' .. peer)
    end
  end
  return next(holding) and 1 or 0
end

local function cancelled_jobs(group)
  local own = {}
  for id, place in pairs(as_map(redis.call('HRANDFIELD', group.stopping, MOST_STOPPED, 'WITHVALUES'))) do
    local lane, entry_id = place:match('^(%d) (.+)$')
    local row = redis.call('XPENDING', group.lanes[tonumber(lane)], name, entry_id, entry_id, 1)[1]
    if not row then
      -- It has succeeded, which takes no script.
      redis.call('HDEL', group.stopping, id)
    elseif row[2] == consumer then
      own[#own + 1] = { tonumber(lane), entry_id }
    end
  end
  return own
end

local function beat(base, counts)
  local meta = redis.call('HMGET', base .. 'meta', 'group:' .. name, 'format')
  local epoch = tonumber(meta[1])
  if not epoch or meta[2] ~= FORMAT then
    return { 0 }
  end
  local group = group_of(base, name)
  local record = redis.call('HGET', group.workers, consumer)
  local before, batch, done, failed, dead = parse_worker(record), counts:match('^(%d+) (%d+) (%d+) (%d+)$')
  local since = before and now() - before.seen <= longest_gap(lease) and before.since or now()
  -- Batch numbers only rise, which also tells a copy that arrives after later heartbeats.
  local counted = tonumber((record or ''):match('^%d+ %d+ %d+ (%d+)')) or 0
  local latest = math.max(counted, tonumber(batch) or 0)
  redis.call('HSET', group.workers, consumer, string.format('%d %d %d %d', lease, now(), since, latest))
  if latest > counted then
    -- The history is not worth a worker's lease.
    pcall(add_to_history, group, done, failed, dead)
  end

  local state = redis.call('HMGET', group.state, 'tidied', 'abandoned', 'paused_until')
  local abandoned, to_trim = tonumber(state[2]) or 0, {}
  if math.abs(now() - (tonumber(state[1]) or 0)) >= TURN then
    abandoned = tidy(group)
    redis.call('HSET', group.state, 'tidied', now(), 'abandoned', abandoned)
    for lane, stream in ipairs(lanes_in_use(group)) do
      if redis.call('XLEN', stream) > 0 then
        to_trim[#to_trim + 1] = lane
      end
    end
  end
  local next_due = math.min(first_due(delayed_of(base)) or math.huge, first_due(group.retry) or math.huge)
  local has_peers = redis.call('HLEN', group.workers) > 1 and 1 or 0
  local is_paused = (tonumber(state[3]) or 0) > now()
  local gated, has_rows, cancelled, next_tick = 0, 0, {}, math.huge
  if redis.call('EXISTS', group.gate, base .. 'outboxes', group.stopping, base .. 'schedules') > 0 then
    gated, has_rows = redis.call('EXISTS', group.gate), redis.call('EXISTS', base .. 'outboxes')
    cancelled, next_tick = cancelled_jobs(group), first_due({ ids = base .. 'schedules' }) or next_tick
  end
  return {
    epoch, abandoned, wait_for(next_due), to_trim, #shard_list(base), has_peers,
    has_priorities(base) and 1 or 0, gated, is_paused and 1 or 0, has_rows, cancelled, wait_for(next_tick),
  }
end

allow_when_full()
local reports = {}
for i, base in ipairs(KEYS) do
  -- One damaged queue must not silence the worker on the others. Registering again names the damage.
  local ok, report = pcall(beat, base, ARGV[3 + i])
  if not ok then
    local message = type(report) == 'table' and report.err or tostring(report)
    if not (message:find('WRONGTYPE') or message:find('NOGROUP') or message:find('no such key')) then
      fail(message)
    end
    report = { 0 }
  end
  reports[i] = report
end
return { now(), reports }
