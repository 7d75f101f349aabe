-- Moves a batch of due jobs to their streams: the queue's delayed jobs, and one group's retries and suspended jobs.
-- Keys: the partition. Arguments: the group.
-- Reply: {microseconds until the next due time, or -1 if there is none; how many ids had no job; whether
--   `workflow/tend` has work}.
local budget = require('script/budget')
local clock = require('script/clock')
local commit = require('script/commit')
local meta = require('queues/meta')
local places = require('lifecycle/places')
local server = require('script/server')
local transition = require('lifecycle/transition')
local group = meta.open_group(KEYS[1], ARGV[1])
local MOST_MOVED = 400

local next_due, missing = math.huge, 0
local function promote(row, to)
  row:expect_types(group)
  local ids, jobs = row:keys_of(group)
  local due = redis.call('ZRANGE', ids, '-inf', server.as_text(clock.now()), 'BYSCORE', 'LIMIT', 0, MOST_MOVED)
  local from, moved, largest = { row = row }, 0, nil
  while due[moved + 1] and not (moved > 0 and budget.is_spent()) do
    local last = math.min(moved + budget.likely_to_fit(largest), #due)
    for i, job in ipairs(redis.call('HMGET', jobs, unpack(due, moved + 1, last))) do
      from.id = due[moved + i]
      if job then
        transition.move(group, from, to, from.id, job)
        budget.spend(#job)
        largest = math.max(largest or 1, #job)
      else
        transition.discard(group, from)
        missing = missing + 1
      end
    end
    moved = last
  end
  next_due = math.min(next_due, tonumber(redis.call('ZRANGE', ids, moved, moved, 'WITHSCORES')[2]) or math.huge)
end

promote(places.DELAYED, places.FIRST)
promote(places.RETRYING, places.REDO)
local is_check_due = false
if redis.call('EXISTS', group.suspended, group.partition.workflows) > 0 then
  promote(places.SUSPENDED, places.REDO)
  local check_at = require('delivery/waitlist').first_due(group.partition.workflows)
  is_check_due = check_at <= clock.now()
  next_due = is_check_due and next_due or math.min(next_due, check_at)
end
meta.note_if_large(group.partition)
commit.run()
return { clock.wait_for(next_due), missing, is_check_due and 1 or 0 }
