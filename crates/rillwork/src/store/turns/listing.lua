-- Lists filed jobs a line at a time, and each line in order, so that a move to another queue keeps that order.
local books = require('turns/books')
local budget = require('script/budget')
local fifo = require('turns/order/fifo')
local lines = require('turns/line/lines')
local ranks = require('turns/order/ranks')
local returned = require('turns/line/returned')
local listing = {}

local MOST_LISTED, LINES_PER_SCAN, ID_BYTES = 250, 8, 16

-- A *walk* is the listing's cursor. It has the HSCAN cursor as `scan`, the `names` of lines yet to be listed, and for
-- the last of those lines its `part` and how far it has `got`. Each priority has two parts: returned jobs, and the
-- others. Names may be any bytes, so the cursor is sent as hex.
local function to_text(walk)
  return (cmsgpack.pack(walk):gsub('.', function(byte)
    return string.format('%02x', byte:byte())
  end))
end

local function from_text(cursor)
  return cmsgpack.unpack((cursor:gsub('..', function(digits)
    return string.char(tonumber(digits, 16))
  end)))
end

-- Gives the next ids of the present part, with how far the walk has got after each.
local function next_ids(it, walk)
  local line, ids, marks = lines.of(it, walk.names[#walk.names]), {}, {}
  local queue = ranks.queue(line, math.floor(walk.part / 2))
  if walk.part % 2 == 0 then
    for i, member in ipairs(queue.returned > 0 and returned.members(it.group, line, queue, walk.got, 16) or {}) do
      ids[i], marks[i] = member:sub(-ID_BYTES), member
    end
    return ids, marks
  end
  local first = math.max(walk.got or 0, queue.first)
  if first < queue.after then
    local start = first - first % fifo.CHUNK
    local chunk = start <= queue.first and queue.front
      or queue.after - start < fifo.CHUNK and queue.back
      or redis.call('HGET', it.group.chunks, fifo.field_of(queue, first)) or ''
    local run = chunk:sub(ID_BYTES * (first - math.max(start, queue.first)) + 1)
    local after = math.min(start + fifo.CHUNK, queue.after)
    for i = 1, after - first do
      ids[i], marks[i] = run:sub(ID_BYTES * (i - 1) + 1, ID_BYTES * i), first + i
    end
  end
  return ids, marks
end

local function scan_on(group, walk)
  local page = redis.call('HSCAN', group.lines, walk.scan, 'COUNT', LINES_PER_SCAN)
  for i = 1, #page[2], 2 do
    walk.names[#walk.names + 1] = page[2][i]
  end
  walk.scan = page[1] ~= '0' and page[1] or nil
end

function listing.page(row, group, cursor, most)
  local it, found, work = books.of(group), {}, 0
  local walk = cursor and from_text(cursor) or { scan = '0', names = {}, part = 0 }
  while work < MOST_LISTED and #found < most and not budget.is_spent() do
    if walk.names[1] then
      local ids, marks = next_ids(it, walk)
      for i = 1, #ids do
        local stored = redis.call('HGET', group.filed, ids[i])
        found[#found + 1], walk.got = stored and row:location_of(stored) or nil, marks[i]
        budget.spend(stored and #stored or 0)
        if #found == most or budget.is_spent() then
          break
        end
      end
      if not ids[1] then
        walk.part, walk.got = (walk.part + 1) % 6, nil
        walk.names[#walk.names] = walk.part > 0 and walk.names[#walk.names] or nil
      end
      work = work + math.max(#ids, 0.1)
    elseif walk.scan then
      scan_on(group, walk)
      work = work + 1
    else
      return found
    end
  end
  return found, to_text(walk)
end

return listing
