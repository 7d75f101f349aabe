-- A first-in, first-out queue that is stored in the record of its line, tenant or rota, so that a short queue costs no
-- extra command.
--
-- Items are numbered, and each eight make a chunk. The queue has the positions of its `first` item and `after` its
-- last, the rest of the first one's chunk as `front`, and the start of the last one's as `back`. Only whole chunks
-- between those two are in a hash, under the queue's `tag` and `name`. Lua hashes every byte of each new string, so
-- larger chunks would cost more.
--
-- Deletion is lazy: nothing is taken out of the middle. Each job, line or tenant remembers its own position. An item at
-- any other position is *outdated*, and is dropped when it gets to the front.
local fifo = { CHUNK = 8 }

local CHUNK, sub, pack = fifo.CHUNK, string.sub, struct.pack

-- The hash's field for the chunk that has a position.
function fifo.field_of(queue, position)
  return pack('>BI6', queue.tag, position - position % CHUNK) .. queue.name
end

-- Gives the item's position.
function fifo.push(books, queue, item)
  local position = queue.after
  local within = position % CHUNK
  queue.after = position + 1
  if position - within <= queue.first then
    queue.front = queue.front .. item
  elseif within < CHUNK - 1 then
    queue.back = queue.back .. item
  else
    books.chunks[fifo.field_of(queue, position)], queue.back = queue.back .. item, ''
  end
  return position
end

-- Drops the first item. `next_at` is the byte of `front` at which the second starts.
function fifo.drop(books, queue, next_at)
  local first = queue.first + 1
  queue.first = first
  if first % CHUNK > 0 then
    queue.front = sub(queue.front, next_at)
  elseif queue.after - first < CHUNK then
    queue.front, queue.back = queue.back, ''
  else
    local field, chunks = fifo.field_of(queue, first), books.chunks
    queue.front, chunks[field] = chunks[field] or redis.call('HGET', books.group.chunks, field) or '', false
  end
end

-- Pushes an item of any length, with that length in front. Gives the item's position.
function fifo.push_name(books, queue, name)
  return fifo.push(books, queue, pack('>Hc0', #name, name))
end

-- The first item that `push_name` has added, and where the next starts. Where somebody has deleted a chunk, the name is
-- empty.
function fifo.first_name(queue)
  local front = queue.front
  if front == '' then
    return '', 1
  end
  return struct.unpack('>Hc0', front)
end

return fifo
