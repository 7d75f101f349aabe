-- Changes when a delayed job or a retry is due.
local clock = require('script/clock')
local header = require('lifecycle/header')
local places = require('lifecycle/places')
local transition = require('lifecycle/transition')
local rescheduling = {}

-- The location of a group's retry, or of a delayed job if the group's name is empty.
function rescheduling.fetch(group, id)
  local row = group.name == '' and places.DELAYED or places.RETRYING
  row:expect_types(group)
  return row:fetch(group, id)
end

-- With no time, the job is ready at once. Says whether it was there.
function rescheduling.set_due(group, id, time)
  local from = rescheduling.fetch(group, id)
  if not from then
    return false
  end
  -- A job's age is counted from its due time.
  local due = math.max(time or 0, clock.now())
  local job = header.with_due_time(from.job, header.extensions_of(from.job), due)
  if time then
    transition.move(group, nil, from.row, id, job, due)
  else
    transition.move(group, from, from.row.is_shared and places.FIRST or places.REDO, id, job)
  end
  return true
end

return rescheduling
