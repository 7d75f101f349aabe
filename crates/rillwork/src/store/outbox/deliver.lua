-- Takes numbered jobs from an outbox in a database, each once however often it is sent.
-- Keys: the partition. Arguments: the source; how long to remember it; a plan, which has each job's number, and its
--   mode and time as `intake.add` takes them; then the jobs, whose numbers rise.
-- Reply: {how many of the first jobs the queue has now or has had}, where the rest found no room. Or {-1} if the
--   queue or its priorities are not declared.
local commit = require('script/commit')
local header = require('lifecycle/header')
local intake = require('enqueue/intake')
local keys = require('queues/keys')
local meta = require('queues/meta')
local server = require('script/server')
local partition, plan, jobs = meta.open(KEYS[1]), ARGV[3], #ARGV - 3

for i = 4, #ARGV do
  if not partition.exists or (not partition.has_priorities and header.rank_of(ARGV[i]) > 0) then
    return { -1 }
  end
end

local mark_key = keys.outbox_mark(partition, ARGV[1])
server.expect_type(mark_key, 'string')
local mark, cap = unpack(redis.call('MGET', mark_key, partition.cap))
local room = cap and require('flow/backlog').room(partition, tonumber(cap), jobs) or math.huge
local taken, last = 0, tonumber(mark) or -1
for i = 1, jobs do
  local number, mode, time = struct.unpack('>I8BI8', plan, 17 * i - 16)
  if number > last then
    local outcome = intake.add(partition, ARGV[i + 3], mode, time, room > 0)
    if outcome == 'refused' then
      break
    end
    room, last = room - (outcome == 'stored' and 1 or 0), number
  end
  taken = i
end

-- It is written even if nothing is new, since WAIT covers only what its own connection wrote.
commit.write_last('SET', mark_key, last, 'PX', ARGV[2])
commit.run(last > (tonumber(mark) or -1) and 'new work')
return { taken }
