-- A line and a tenant have a queue for each priority. That of normal priority is the owner itself, and the others are
-- under their ranks, once they are needed.
local clock = require('script/clock')
local fifo = require('turns/fifo')
local limits = require('flow/limits')
local ranks = {}

function ranks.queue(owner, rank)
  if rank == limits.NORMAL then
    return owner
  end
  owner[rank] = owner[rank] or fifo.new(owner.name, owner.tag + rank)
  return owner[rank]
end

function ranks.pack(owner)
  return fifo.pack(ranks.queue(owner, limits.HIGH)) .. fifo.pack(ranks.queue(owner, limits.LOW))
end

function ranks.unpack(owner, text, at)
  for rank = limits.HIGH, limits.LOW do
    owner[rank], at = fifo.unpack(text, at, owner.name, owner.tag + rank)
  end
end

function ranks.clear(books, owner)
  for rank = limits.NORMAL, limits.LOW do
    fifo.clear(books, ranks.queue(owner, rank))
  end
  owner[limits.HIGH], owner[limits.LOW] = nil, nil
end

-- The most urgent that has anything.
function ranks.best(owner)
  for _, rank in ipairs(limits.STRICT_ORDER) do
    local queue = ranks.queue(owner, rank)
    if queue.first < queue.after or queue.returned > 0 then
      return rank
    end
  end
end

-- The one whose turn it is, of those in the set `ready`, if there are any. Under strict priority `since_of(rank)` gives
-- since when its next job has waited.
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
