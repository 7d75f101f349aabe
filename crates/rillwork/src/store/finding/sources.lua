-- What a scan goes through: the places, then the dead letters and the finished jobs, and for an erasure what is left of
-- other jobs on the streams. Each has the method `list` of lifecycle/places.lua.
local keys = require('queues/keys')
local meta = require('queues/meta')
local places = require('lifecycle/places')
local sources = {}

local MOST_REMAINS = 100

local function list_remains(_, group, cursor, most, states)
  local entries, header = require('delivery/entries'), require('lifecycle/header')
  local lane, after = (cursor or '2/'):match('^(%d)/(.*)$')
  local found = {}
  lane = tonumber(lane)
  local page, is_whole =
    entries.range(keys.lane(group, lane), after ~= '' and '(' .. after or '-', '+', math.min(most, MOST_REMAINS))
  for i, entry in ipairs(page) do
    local job = header.job_in(entry[2])
    found[i] = { state = 'gone', lane = lane, entry_id = entry[1], job = job or '' }
    -- How it stands matters only to a filter.
    if states then
      local id = header.id_of(job or require('lifecycle/wrapping').header_for(group, lane, entry[1], entry[2]))
      local at = places.find_lightly(group, { id = id, lane = lane, entry_id = entry[1] })
      local state = at and at.state or require('lifecycle/records').ending_of(group, id).state
      found[i].state = state == 'gone' and 'done' or state
    end
  end
  if not is_whole then
    return found, lane .. '/' .. page[#page][1]
  end
  return found, lane + 2 <= group.partition.lanes_in_use and lane + 2 .. '/' or nil
end

-- The sources and the groups to scan, as pairs in a lasting order. Each has a `name` by which a cursor finds it.
function sources.for_scan(partition, only_group, states, with_remains)
  local names, all = only_group ~= '' and { only_group } or meta.groups(partition), {}
  table.sort(names)
  local function add(number, source, owners, ...)
    local is_wanted = not states
    for _, state in ipairs({ ... }) do
      is_wanted = is_wanted or states[state]
    end
    for _, name in ipairs(is_wanted and owners or {}) do
      local group = keys.group(partition, name)
      all[#all + 1] = { name = string.format('%02d:%s', number, name), row = source, group = group }
    end
  end
  for number, row in ipairs(places.ALL) do
    -- Without groups, the stream is nobody's too.
    local is_nobodys = row.is_shared or (row == places.FIRST and not names[1])
    add(number, row, is_nobodys and { '' } or names, 'waiting', row.other_state)
  end
  add(90, require('dead/letters'), names, 'dead')
  if partition.keeps_finished then
    add(91, require('finished/kept'), { '', unpack(names) }, 'done', 'cancelled')
  end
  if with_remains then
    add(92, { list = list_remains }, states and names[1] and names or { '' }, 'done', 'cancelled')
  end
  return all
end

return sources
