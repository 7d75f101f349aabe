-- Tracks the age of the oldest waiting job of an *owner*, which is a tenant or the whole group. Jobs leave in any
-- order, and an index of them all would cost as much as the rest of filing. So jobs are counted in spans of a second,
-- and past 32 spans the closest are joined. An age is thus never too low, and is too high by at most a span.
--
-- The caller updates the owner's count of `waiting` jobs after each call here. The first span starts at `oldest`. Where
-- there are several, `spans` lists them all, as a start and a count for each.
local ages = {}

local WIDTH, MOST_SPANS = 1000, 32

local function remove_span(spans, index)
  table.remove(spans, index)
  return table.remove(spans, index)
end

local function insert_span(owner, spans, index, time)
  table.insert(spans, index, 1)
  table.insert(spans, index, time)
  if #spans > 2 * MOST_SPANS then
    local best = 1
    for at = 3, #spans - 5, 2 do
      best = spans[at + 4] - spans[at] < spans[best + 4] - spans[best] and at or best
    end
    spans[best + 1] = spans[best + 1] + remove_span(spans, best + 2)
  end
  owner.spans, owner.oldest = spans, spans[1]
end

function ages.add(owner, time)
  local spans = owner.spans
  if not spans then
    local oldest = owner.oldest
    if owner.waiting == 0 then
      owner.oldest = time
    elseif time < oldest or time >= oldest + WIDTH then
      insert_span(owner, { oldest, owner.waiting }, time < oldest and 1 or 3, time)
    end
    return
  end
  local index = #spans - 1
  while index > 0 and spans[index] > time do
    index = index - 2
  end
  if index > 0 and time < spans[index] + WIDTH then
    spans[index + 1] = spans[index + 1] + 1
  else
    insert_span(owner, spans, index + 2, time)
  end
end

-- Only for an owner that has `spans`.
function ages.remove(owner, time)
  local spans, index = owner.spans, 1
  while spans[index + 2] and spans[index + 2] <= time do
    index = index + 2
  end
  if spans[index + 1] > 1 then
    spans[index + 1] = spans[index + 1] - 1
  else
    remove_span(spans, index)
    owner.spans, owner.oldest = spans[3] and spans or false, spans[1]
  end
end

return ages
