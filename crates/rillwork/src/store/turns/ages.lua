-- Since when the oldest of an owner's jobs has waited, though they leave in any order. An index of them all would cost
-- as much as the rest of filing. So jobs are counted in spans of a second, and past 32 spans the closest are joined. An
-- age is thus never too low, and is too high by at most a span.
--
-- The owner has the start of the first span as `oldest` and its count as `of_oldest`. The `later` ones are text until
-- they are needed, and then all are in `spans`, as starts and counts in turn.
local ages = {}

local WIDTH, MOST_SPANS = 1000, 32

local function spans_of(owner)
  local spans = { owner.oldest, owner.of_oldest, struct.unpack('>' .. ('I6I4'):rep(#owner.later / 10), owner.later) }
  -- The last is where the text has ended.
  spans[#spans], owner.spans = nil, spans
  return spans
end

-- The index of the last span that starts no later, which may be before the first.
local function span_at(spans, time)
  local index = -1
  while spans[index + 2] and spans[index + 2] <= time do
    index = index + 2
  end
  return index
end

local function remove_span(spans, index)
  table.remove(spans, index)
  return table.remove(spans, index)
end

local function join_closest(spans)
  local best = 1
  for index = 3, #spans - 5, 2 do
    best = spans[index + 4] - spans[index] < spans[best + 4] - spans[best] and index or best
  end
  spans[best + 1] = spans[best + 1] + remove_span(spans, best + 2)
end

function ages.add(owner, time)
  local spans = owner.spans
  if not spans and owner.of_oldest == 0 then
    owner.oldest, owner.of_oldest = time, 1
    return
  elseif not spans and owner.later == '' and time >= owner.oldest and time < owner.oldest + WIDTH then
    owner.of_oldest = owner.of_oldest + 1
    return
  end
  spans = spans or spans_of(owner)
  local index = span_at(spans, time)
  if index > 0 and time < spans[index] + WIDTH then
    spans[index + 1] = spans[index + 1] + 1
  else
    table.insert(spans, index + 2, 1)
    table.insert(spans, index + 2, time)
    if #spans > 2 * MOST_SPANS then
      join_closest(spans)
    end
  end
end

function ages.remove(owner, time)
  local spans = owner.spans
  if not spans and owner.later == '' then
    owner.of_oldest = owner.of_oldest > 0 and owner.of_oldest - 1 or 0
    return
  end
  spans = spans or spans_of(owner)
  local index = math.max(1, span_at(spans, time))
  if (spans[index + 1] or 0) > 1 then
    spans[index + 1] = spans[index + 1] - 1
  else
    remove_span(spans, index)
  end
end

-- Brings the three fields up to date.
function ages.fold(owner)
  local spans = owner.spans
  if spans then
    owner.oldest, owner.of_oldest, owner.spans = spans[1] or 0, spans[2] or 0, nil
    owner.later = spans[3] and struct.pack('>' .. ('I6I4'):rep(#spans / 2 - 1), unpack(spans, 3)) or ''
  end
end

return ages
