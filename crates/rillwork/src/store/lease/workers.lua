-- The records that workers keep alive with their heartbeats.
local clock = require('script/clock')
local workers = {}

-- A worker sends a heartbeat every second, so in this time it notices a loss of data, and has a record again.
local TIME_TO_REJOIN = 2500

-- A record has the lease, the last heartbeat, since when heartbeats have had no gap, the number of the worker's last
-- batch of counts for the history, and how many of its attempts are overdue. A worker that knows only format 1 leaves
-- out the last.
function workers.parse(record)
  local lease, seen, since, counted, overdue = (record or ''):match('^(%d+) (%d+) (%d+) ?(%d*) ?(%d*)')
  return lease and {
    lease = tonumber(lease), seen = tonumber(seen), since = tonumber(since), counted = tonumber(counted) or 0,
    overdue = tonumber(overdue),
  }
end

function workers.read(group, consumer)
  return workers.parse(redis.call('HGET', group.workers, consumer))
end

function workers.is_alive(worker)
  return worker ~= nil and not clock.has_passed(worker.lease, worker.seen)
end

-- A longer silence between a worker's heartbeats may have been an outage that its peers suffered too.
function workers.longest_gap(lease)
  return math.max(500, math.min(lease / 2, 2500))
end

-- Whether a list of names, joined by spaces, has this one.
function workers.is_among(names, name)
  return (' ' .. names .. ' '):find(' ' .. name .. ' ', 1, true) ~= nil
end

function workers.count_alive(group)
  local count = 0
  for _, record in ipairs(redis.call('HVALS', group.workers)) do
    count = count + (workers.is_alive(workers.parse(record)) and 1 or 0)
  end
  return count
end

-- After a loss of data a live worker can take jobs before its next heartbeat. Gives the names of the consumers that may
-- be such workers: they have no record, and have had all their jobs for only a moment.
function workers.newcomers(group)
  local keys, server, is_new, names = require('queues/keys'), require('script/server'), {}, {}
  for lane = 1, group.partition.lanes_in_use do
    local stream = keys.lane(group, lane)
    local pending = server.unless_damaged(redis.call, 'XPENDING', stream, group.name)
    for _, holder in ipairs(pending and pending[4] or {}) do
      local name = holder[1]
      is_new[name] = is_new[name] ~= false and not workers.read(group, name)
        and not redis.call('XPENDING', stream, group.name, 'IDLE', TIME_TO_REJOIN, '-', '+', 1, name)[1]
    end
  end
  for name, is_newcomer in pairs(is_new) do
    names[#names + 1] = is_newcomer and name or nil
  end
  return names
end

-- For a change that must not be made under a live worker.
function workers.count_maybe_alive(group)
  return workers.count_alive(group) + #workers.newcomers(group)
end

-- A stranger holds jobs and has no record. Its jobs' idle times say nothing: a worker that knows only format 1 renews
-- them though it can never end them, and after the clock has gone back they stand still. Gives when each stranger was
-- first seen, by name.
function workers.strangers(stored)
  local since = {}
  for name, time in (stored or ''):gmatch('(%S+)=(%d+)') do
    since[name] = math.min(tonumber(time), clock.now())
  end
  return since
end

return workers
