-- The records that workers keep alive with their heartbeats.

-- A worker's record: its lease, its last heartbeat, and since when its heartbeats have had no gap.
local function parse_worker(record)
  local lease, seen, since = (record or ''):match('^(%d+) (%d+) (%d+)')
  return lease and { lease = tonumber(lease), seen = tonumber(seen), since = tonumber(since) }
end

local function is_alive(worker)
  return worker ~= nil and now() - worker.seen < worker.lease
end

-- A longer silence between a worker's heartbeats may have been an outage that its peers suffered too.
local function longest_gap(lease)
  return math.max(500, math.min(lease / 2, 2500))
end

local function live_workers(group)
  local count = 0
  for _, record in ipairs(redis.call('HVALS', group.workers)) do
    count = count + (is_alive(parse_worker(record)) and 1 or 0)
  end
  return count
end
