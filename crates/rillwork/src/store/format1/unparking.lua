-- Carries what format 1 knew of a group's keys over to the turns of format 2, a step at a time. Admission does this
-- before it files or hands out anything else, so every key keeps its order.
local books = require('turns/books')
local budget = require('script/budget')
local commit = require('script/commit')
local key_records = require('format1/key_records')
local lines = require('turns/line/lines')
local places = require('lifecycle/places')
local server = require('script/server')
local started = require('turns/started')
local transition = require('lifecycle/transition')
local unparking = {}

local PER_STEP = 250

local function line_of(it, key)
  return lines.of(it, lines.name_in({ [lines.KEY] = key }))
end

-- The set is in the order of keys, and within each of their jobs.
local function file_parked(group)
  for _, member in ipairs(redis.call('ZRANGE', group.parked, 0, PER_STEP - 1)) do
    local key, _, millis, sequence, at = struct.unpack('>I2c0BI6I6', member)
    local id = member:sub(at)
    local from = places.PARKED:locate(group, { id = id }) or { row = places.PARKED, id = id }
    from.key, from.member = key, member
    if from.job then
      transition.move(group, from, places.FILED, id, from.job, { millis = millis, sequence = sequence })
    else
      transition.discard(group, from)
    end
    if budget.is_spent() then
      break
    end
  end
end

-- Has `convert` take over some fields of a hash, and deletes them.
local function empty_some(hash, convert)
  for field, value in pairs(server.as_map(redis.call('HRANDFIELD', hash, PER_STEP, 'WITHVALUES'))) do
    convert(field, value)
    commit.gather_last('HDEL', hash, field)
  end
end

function unparking.step(group)
  local it = books.of(group)
  if redis.call('EXISTS', group.parked) == 1 then
    file_parked(group)
  elseif redis.call('EXISTS', group.holders) == 1 then
    empty_some(group.holders, function(text_id, holder)
      local key, _, lane, entry_id = key_records.parse_holder(holder)
      local id, line = require('lifecycle/header').bytes_of(text_id), line_of(it, key)
      local is_running = entry_id ~= '' and require('delivery/entries').pending_row(group, lane, entry_id)
      if not started.record_of(group, id) then
        started.add(it, id, line, 0, is_running and lane or 0, is_running and entry_id or '')
        lines.review_with_tenant(it, line)
      end
    end)
  else
    empty_some(group.keys, function(key, record)
      local line = line_of(it, key)
      require('turns/line/line_extras').set_ready_at(it, line, (select(5, struct.unpack(key_records.LAYOUT, record))))
      lines.review_with_tenant(it, line)
    end)
  end
  commit.write_last('UNLINK', group.cooling)
end

return unparking
