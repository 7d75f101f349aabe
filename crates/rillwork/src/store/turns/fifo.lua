-- A first-in, first-out queue that lies in its owner's record, so that a short one costs no command.
--
-- Items are numbered, and each 16 make a chunk. The queue has the positions of its `first` item and `after` its last,
-- the rest of the first one's chunk as `front`, and the start of the last one's as `back`. Only whole chunks between
-- those two are in a hash, under the queue's `tag` and `name`.
--
-- Nothing is taken out of the middle. What an item stands for knows its position, so an outdated item is told and
-- dropped when it gets to the front.
local fifo = {}

local CHUNK, MOST_CLEARED = 16, 1000
local LAYOUT = '>I6I6I4I2c0I2c0'
local sub = string.sub

function fifo.new(name, tag)
  return { name = name, tag = tag, first = 0, after = 0, returned = 0, front = '', back = '' }
end

local function field_of(queue, position)
  return struct.pack('>BI6', queue.tag, position - position % CHUNK) .. queue.name
end

-- Gives the item's position.
function fifo.push(books, queue, item)
  local position = queue.after
  queue.after = position + 1
  if position - position % CHUNK <= queue.first then
    queue.front = queue.front .. item
  elseif position % CHUNK < CHUNK - 1 then
    queue.back = queue.back .. item
  else
    books.chunks[field_of(queue, position)], queue.back = queue.back .. item, ''
  end
  return position
end

local function chunk_at(books, field)
  return books.chunks[field] or redis.call('HGET', books.group.chunks, field) or ''
end

-- Drops the first item, which has this many bytes.
function fifo.drop(books, queue, size)
  local first = queue.first + 1
  queue.first = first
  if first % CHUNK > 0 then
    queue.front = sub(queue.front, size + 1)
  elseif queue.after - first < CHUNK then
    queue.front, queue.back = queue.back, ''
  else
    local field = field_of(queue, first)
    queue.front, books.chunks[field] = chunk_at(books, field), false
  end
end

-- For items of any length. Gives the item's position.
function fifo.push_name(books, queue, name)
  return fifo.push(books, queue, struct.pack('>I2c0', #name, name))
end

-- The first of those, and its size. Where somebody has deleted a chunk, the name is empty.
function fifo.first_name(queue)
  if queue.front == '' then
    return '', 0
  end
  local name, after = struct.unpack('>I2c0', queue.front)
  return name, after - 1
end

-- For items of one size: those from a position to the end of its chunk, and the position after them.
function fifo.run_from(books, queue, position, size)
  local start = position - position % CHUNK
  local items = start <= queue.first and queue.front
    or queue.after - start < CHUNK and queue.back
    or chunk_at(books, field_of(queue, position))
  return sub(items, size * (position - math.max(start, queue.first)) + 1), math.min(start + CHUNK, queue.after)
end

-- Chunks beyond a bound are left to go with their hash, when the group has no jobs filed.
function fifo.clear(books, queue)
  for position = queue.first + CHUNK, math.min(queue.after - 1, queue.first + CHUNK * MOST_CLEARED), CHUNK do
    books.chunks[field_of(queue, position)] = false
  end
  queue.first, queue.front, queue.back = queue.after, '', ''
end

function fifo.pack(queue)
  local front, back = queue.front, queue.back
  return struct.pack(LAYOUT, queue.first, queue.after, queue.returned, #front, front, #back, back)
end

-- Gives the queue, and where the text goes on.
function fifo.unpack(text, at, name, tag)
  local queue = fifo.new(name, tag)
  queue.first, queue.after, queue.returned, queue.front, queue.back, at = struct.unpack(LAYOUT, text, at)
  return queue, at
end

return fifo
