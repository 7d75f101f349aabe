-- Rate limits, by the generic cell rate algorithm (GCRA). The state is one time, `ready_at`, which each start moves on
-- by an interval. A start is allowed while that time is at most a tolerance ahead.
local clock = require('script/clock')
local rate = {}

-- The slack keeps timers that fire late from lowering the rate. It lets a period have more starts, so it is never
-- more than a tenth of them, and a rate of under ten has none.
function rate.pace(count, period, burst)
  if not count then
    return nil
  end
  local interval = period / count
  local slack = math.min(math.max(2, math.min(period / 25, 20)), math.floor(count / 10) * interval)
  return { interval = interval, slack = slack, tolerance = slack + ((burst or 1) - 1) * interval }
end

function rate.starts_allowed(pace, ready_at)
  local spare = clock.exact() + pace.tolerance - math.max(ready_at, clock.exact())
  return spare < 0 and 0 or math.floor(spare / pace.interval) + 1
end

function rate.after_starts(pace, ready_at, starts)
  return math.max(ready_at, clock.exact()) + starts * pace.interval
end

-- No start puts `ready_at` past this. One that is was left by an earlier rate, or by a clock that has since gone back.
function rate.horizon(pace)
  return clock.exact() + (pace and pace.tolerance + pace.interval or 0)
end

function rate.within_reach(pace, ready_at)
  return pace and math.min(ready_at, rate.horizon(pace)) or 0
end

-- When to look again. Up to half of the slack gathers a batch of 20, and the rest is left for being late.
function rate.next_start(pace, ready_at)
  return ready_at - pace.tolerance + math.min(pace.slack / 2, 20 * pace.interval)
end

return rate
