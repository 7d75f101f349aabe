-- Which job is next, where a tenant or a line has priorities or returned jobs.
local lines = require('turns/line/lines')
local ranks = require('turns/order/ranks')
local returned = require('turns/line/returned')
local waiting = require('turns/waiting')
local choosing = {}

-- When the older of two jobs became ready: the queue's first returned job, and its first fresh one.
local function oldest_in(it, line, rank)
  local queue, oldest = ranks.queue(line, rank), math.huge
  local stamps = { (select(5, returned.first(it, line, queue))), (select(5, waiting.first_fresh(it, queue))) }
  for _, stamp in pairs(stamps) do
    oldest = math.min(oldest, math.floor(stamp / waiting.PER_MILLI))
  end
  return oldest
end

-- The ring from which a tenant's next line comes, and its rank.
function choosing.ring_of(it, tenant)
  local firsts = {}
  for rank = 0, 2 do
    firsts[rank] = lines.first_in(it, ranks.queue(tenant, rank), rank)
  end
  local rank = ranks.pick(it, tenant, firsts, function(each)
    local line = firsts[each]
    return math.min(oldest_in(it, line, 0), oldest_in(it, line, 1), oldest_in(it, line, 2))
  end) or 0
  return ranks.queue(tenant, rank), rank
end

local function queue_in_turn(it, line, is_reserved)
  local ready = {}
  for rank = 0, 2 do
    local queue = ranks.queue(line, rank)
    ready[rank] = queue.returned > 0 or (not is_reserved and queue.first < queue.after)
  end
  return ranks.queue(line, ranks.pick(it, line, ready, function(rank)
    return oldest_in(it, line, rank)
  end) or 0)
end

-- The queue from which a line's next job comes, and that job if it is a returned one, as `returned.first` gives it.
-- Returned and fresh jobs alternate, so that neither starve, unless the returned ones need all of the key's free slots.
-- Gives no queue if the returned jobs turn out to be gone.
function choosing.queue_of(it, line)
  local count = line.returned + (line.ranks and line.ranks[1].returned + line.ranks[2].returned or 0)
  local is_reserved = count > 0 and line.held + count >= (line.limit or math.huge)
  local queue = line.ranks and queue_in_turn(it, line, is_reserved) or line
  line.side = queue.returned > 0 and 1 - (line.side or 0) or line.side
  if queue.returned == 0 or not (is_reserved or line.side == 1 or queue.first == queue.after) then
    return queue
  end
  local id, job, flags, place, stamp = returned.first(it, line, queue)
  return id and queue, id, job, flags, place, stamp
end

return choosing
