-- The server's time in milliseconds, which is read once for each call.
local clock = { DAY = 24 * 3600 * 1000 }

local time

function clock.exact()
  if not time then
    local parts = redis.call('TIME')
    time = parts[1] * 1000 + parts[2] / 1000
  end
  return time
end

function clock.now()
  return math.floor(time or clock.exact())
end

-- Rounds up, so that no job is early.
function clock.after(delay)
  return math.ceil(clock.exact()) + delay
end

-- Microseconds until a time, or -1 for never.
function clock.wait_for(due)
  return due == math.huge and -1 or math.max(0, math.ceil((due - clock.exact()) * 1000))
end

-- Whether this long has passed since a stored time. After the clock has gone back, it counts as having passed.
function clock.has_passed(span, since)
  return math.abs(clock.now() - (tonumber(since) or 0)) >= span
end

return clock
