-- Includes: prelude, shared.
-- Lists jobs by due time.
-- Keys: the partition. Arguments: a group for its retries, or an empty string; most jobs; and maybe the due time and id
--   to start after.
-- Reply: {whether the end was reached, {{due time, id, job}...}}.
local waitlist, most = waitlist_of(KEYS[1], ARGV[1]), tonumber(ARGV[2])
expect_waitlist(waitlist)

-- Any number of jobs may share a due time, and the one to start after may be gone. So its rank is searched for.
local low = 0
if ARGV[3] then
  local high = redis.call('ZCOUNT', waitlist.ids, '-inf', ARGV[3])
  low = redis.call('ZCOUNT', waitlist.ids, '-inf', '(' .. ARGV[3])
  while low < high do
    local middle = math.floor((low + high) / 2)
    if redis.call('ZRANGE', waitlist.ids, middle, middle)[1] <= ARGV[4] then
      low = middle + 1
    else
      high = middle
    end
  end
end

local found, rows, bytes = redis.call('ZRANGE', waitlist.ids, low, low + most - 1, 'WITHSCORES'), {}, 0
for i = 1, #found, 2 do
  local job = redis.call('HGET', waitlist.jobs, found[i]) or ''
  rows[#rows + 1], bytes = { tonumber(found[i + 1]), found[i], job }, bytes + #job
  if bytes >= MAX_BYTES then
    return { 0, rows }
  end
end
return { #rows < most and 1 or 0, rows }
