-- The places of jobs that wait for a time: a partition's delayed jobs, and a group's retries and suspended jobs. Each
-- has the ids by due time, and the jobs by id.
local budget = require('script/budget')
local clock = require('script/clock')
local commit = require('script/commit')
local server = require('script/server')
local waitlist = {}

local MOST_LISTED = 250
-- The due time of a job that only an event can wake.
local NEVER = 2 ^ 48 - 1
local soonest, last_due, last_text = {}, nil, nil

function waitlist:keys_of(group)
  local owner = self.is_shared and group.partition or group
  return owner[self.ids], owner[self.jobs]
end

function waitlist:expect_types(group)
  local ids, jobs = waitlist.keys_of(self, group)
  server.expect_type(ids, 'zset')
  server.expect_type(jobs, 'hash')
end

-- The lowest score in a sorted set, or infinity.
function waitlist.first_due(ids)
  return tonumber(redis.call('ZRANGE', ids, 0, 0, 'WITHSCORES')[2]) or math.huge
end

function waitlist:set_due(group, id, due)
  local ids = waitlist.keys_of(self, group)
  if due ~= last_due then
    last_due, last_text = due, server.as_text(due)
  end
  commit.gather('ZADD', ids, last_text, id)
  if due >= NEVER then
    return
  elseif not soonest[ids] then
    commit.after(function()
      if waitlist.first_due(ids) == soonest[ids] then
        require('delivery/hints').tell_due(group.partition, not self.is_shared and group.name or nil, soonest[ids])
      end
      soonest[ids] = nil
    end)
  end
  soonest[ids] = math.min(soonest[ids] or due, due)
end

-- The detail is the due time.
function waitlist:put(group, id, job, due)
  commit.gather('HSET', select(2, waitlist.keys_of(self, group)), id, job)
  waitlist.set_due(self, group, id, due)
end

function waitlist:remove(group, from)
  local ids, jobs = waitlist.keys_of(self, group)
  commit.gather_last('ZREM', ids, from.id)
  commit.gather_last('HDEL', jobs, from.id)
end

function waitlist:fetch(group, id)
  local job = redis.call('HGET', select(2, waitlist.keys_of(self, group)), id)
  budget.spend(job and #job or 0)
  return job and { row = self, id = id, job = job } or nil
end

-- A job that is due is waiting, even if no worker is there to move it.
function waitlist:locate(group, wanted)
  local due = tonumber(redis.call('ZSCORE', (waitlist.keys_of(self, group)), wanted.id))
  local location = due and (wanted.lightly and { row = self, id = wanted.id } or waitlist.fetch(self, group, wanted.id))
  if location then
    location.state, location.figures = due <= clock.now() and 'waiting' or self.name:lower(), { due }
  end
  return location
end

function waitlist:count(group, counts)
  waitlist.expect_types(self, group)
  local ids = waitlist.keys_of(self, group)
  local all = redis.call('ZCARD', ids)
  -- A rough count needs no split, except that suspended jobs are backlog only once they are due.
  local later = self.name == 'SUSPENDED' and 'suspended' or 'delayed'
  local needs_split = all > 0 and (later == 'suspended' or not counts.is_rough)
  local due = needs_split and redis.call('ZCOUNT', ids, '-inf', server.as_text(clock.now())) or 0
  counts.waiting, counts[later] = counts.waiting + due, counts[later] + all - due
  if due > 0 and not counts.is_rough then
    counts.oldest = math.min(counts.oldest, waitlist.first_due(ids))
  end
end

-- Lists the ids in a sorted set from a rank on, as the locations that `fetch` gives.
function waitlist.list_by_rank(ids, cursor, fetch)
  local rank, found = tonumber(cursor) or 0, {}
  local page = redis.call('ZRANGE', ids, rank, rank + MOST_LISTED - 1)
  for i, id in ipairs(page) do
    found[#found + 1] = fetch(id)
    if budget.is_spent() or i == MOST_LISTED then
      return found, tostring(rank + i)
    end
  end
  return found
end

function waitlist:list(group, cursor)
  return waitlist.list_by_rank(waitlist.keys_of(self, group), cursor, function(id)
    return waitlist.fetch(self, group, id)
  end)
end

function waitlist:drop(group)
  commit.write('UNLINK', waitlist.keys_of(self, group))
end

return waitlist
