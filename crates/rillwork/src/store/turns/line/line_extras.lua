-- What only some lines have: a rate that they have used, jobs that have returned, and priorities. Code that gives a
-- line either of the first two must set its `has_extras`.
local books = require('turns/books')
local clock = require('script/clock')
local rate = require('flow/rate')
local line_extras = {}

function line_extras.set_ready_at(it, line, ready_at)
  line.ready_at, line.has_extras = rate.within_reach(it.allowed.key_pace, ready_at), true
end

function line_extras.unpack(it, line, extras)
  local ready_at, returned, side, turn, ranks = unpack(extras)
  line.returned, line.side, line.turn, line.may_have_timer = returned, side, turn, ready_at > 0
  line_extras.set_ready_at(it, line, ready_at)
  if ranks then
    require('turns/order/ranks').unpack(line, ranks)
  end
end

-- A line is *cooling* while its key's rate allows no start.
function line_extras.is_cooling(it, line)
  return (line.ready_at or 0) > 0 and rate.starts_allowed(it.allowed.key_pace, line.ready_at) == 0
end

function line_extras.count_start(it, line)
  line.ready_at, line.has_extras = rate.after_starts(it.allowed.key_pace, line.ready_at or 0, 1), true
end

-- Gives the extras to store, or nil if none matter. A timer brings the line back when its jobs may start, or when it
-- can be forgotten.
function line_extras.pack(it, line)
  local ready_at = (line.ready_at or 0) > clock.exact() and line.ready_at
  if ready_at or line.may_have_timer then
    -- A line that has cooled is still out of its ring if this call has only read it.
    local is_held_up = line.listed == 0 and line.waiting > 0 and line.held < (line.limit or math.huge)
    local time = is_held_up
      and (line_extras.is_cooling(it, line) and rate.next_start(it.allowed.key_pace, line.ready_at) or clock.now())
    books.set_timer(it, 'l' .. line.name, time or line.waiting + line.held == 0 and ready_at)
  end
  local ranks = line.ranks and require('turns/order/ranks').pack(line) or false
  return (ready_at or ranks or line.returned > 0)
    and { ready_at or 0, line.returned, line.side or 0, line.turn or 0, ranks }
end

return line_extras
