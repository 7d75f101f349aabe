-- A *rank* is a priority as a number. A line or a tenant, here the *owner*, has a queue for each. The owner's own table
-- serves as the queue of normal priority. Once another is needed, the high and the low one are in its `ranks`.
local clock = require('script/clock')
local fifo = require('turns/order/fifo')
local limits = require('flow/limits')
local ranks = {}

local MOST_CLEARED = 2000

-- `stored` is what `pack` gave, if anything.
function ranks.unpack(owner, stored)
  owner.ranks = {}
  for rank = limits.HIGH, limits.LOW do
    local first, after, returned, front, back = unpack(stored and stored[rank] or { 0, 0, 0, '', '' })
    owner.ranks[rank] = {
      name = owner.name, tag = owner.tag + rank, first = first, after = after, returned = returned, front = front,
      back = back,
    }
  end
end

function ranks.pack(owner)
  local stored = {}
  for rank, queue in ipairs(owner.ranks) do
    stored[rank] = { queue.first, queue.after, queue.returned, queue.front, queue.back }
  end
  return stored
end

function ranks.queue(owner, rank)
  if rank == limits.NORMAL then
    return owner
  elseif not owner.ranks then
    ranks.unpack(owner)
  end
  return owner.ranks[rank]
end

-- Empties the queues of an owner with no waiting jobs, whose items are all outdated. Chunks beyond `MOST_CLEARED` go
-- with their hash, when the group has no jobs filed.
function ranks.clear(books, owner)
  for _, queue in ipairs({ owner, unpack(owner.ranks or {}) }) do
    local last = math.min(queue.after - 1, queue.first + fifo.CHUNK * MOST_CLEARED)
    for position = queue.first + fifo.CHUNK, last, fifo.CHUNK do
      books.chunks[fifo.field_of(queue, position)] = false
    end
    queue.first, queue.front, queue.back = queue.after, '', ''
  end
  owner.ranks = false
end

-- The most urgent rank whose queue is not empty.
function ranks.best(owner)
  for _, rank in ipairs(limits.STRICT_ORDER) do
    local queue = ranks.queue(owner, rank)
    if queue.first < queue.after or queue.returned > 0 then
      return rank
    end
  end
end

-- The rank whose turn it is among the set `ready`, or nil if that is empty. Under strict priority `since_of(rank)`
-- gives since when its next job has waited.
function ranks.pick(books, owner, ready, since_of)
  local lift_after, chosen = books.allowed.lift_after, nil
  local lifted_since = lift_after and clock.now() - lift_after
  for _, rank in ipairs(limits.STRICT_ORDER) do
    local since = ready[rank] and lift_after and since_of(rank)
    if since and since <= lifted_since then
      chosen, lifted_since = rank, since - 1
    end
    chosen = chosen or ready[rank] and rank or nil
  end
  if chosen and not lift_after then
    owner.turn, chosen = limits.next_turn(owner.turn or 0, ready)
  end
  return chosen
end

return ranks
