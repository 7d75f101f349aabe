-- A group's limits, and the order in which priorities are served.

local NORMAL, HIGH, LOW = 0, 1, 2
local STRICT_ORDER = { HIGH, NORMAL, LOW }
-- One round of turns gives 16 to high priority, 4 to normal and 1 to low.
local TURNS = { 1, 1, 0, 1, 1, 1, 1, 0, 1, 1, 2, 1, 1, 0, 1, 1, 1, 1, 0, 1, 1 }

-- A start is allowed once `ready_at`, which each start moves on by an interval, is at most the tolerance ahead. The
-- tolerance keeps timers that fire late from lowering the rate. It adds a start and 4% to a period, so slow rates of
-- under ten starts have none.
local function pace_of(count, period, burst)
  if not count then
    return nil
  end
  local interval = period / count
  local slack = (count >= 10 or interval < 50) and math.max(2, math.min(period / 25, 20)) or 0
  return { interval = interval, slack = slack, tolerance = slack + ((burst or 1) - 1) * interval }
end

local function starts_allowed(pace, ready_at)
  local spare = now_exact() + pace.tolerance - math.max(ready_at, now_exact())
  return spare < 0 and 0 or math.floor(spare / pace.interval) + 1
end

local function after_starts(pace, ready_at, starts)
  return math.max(ready_at, now_exact()) + starts * pace.interval
end

-- A start that an earlier rate has put far off must not hold up the present one.
local function within_reach(pace, ready_at)
  return pace and math.min(ready_at, now_exact() + pace.tolerance + pace.interval) or 0
end

-- When to look again. Half of the slack is left for being late, and the other half gathers a batch.
local function next_start(pace, ready_at)
  return ready_at - pace.tolerance + pace.slack / 2
end

local function parse_limits(text)
  local limits = {}
  for name, value in text:gmatch('(%S+)=(%d+)') do
    limits[name] = tonumber(value)
  end
  limits.any = next(limits) ~= nil
  limits.pace = pace_of(limits.rate, limits.period, limits.burst)
  limits.key_pace = pace_of(limits.key_rate, limits.key_period)
  return limits
end

local function limits_of(group)
  if not group.limits then
    local declared, override = unpack(redis.call('HMGET', group.state, 'limits', 'override'))
    group.limits = parse_limits(override or declared or '')
  end
  return group.limits
end

-- The name of a limit that only one partition can keep, if there is any.
local function unshardable(text)
  local limits = parse_limits(text or '')
  return (limits.rate and 'a rate limit')
    or (limits.concurrency and 'a concurrency limit')
    or (limits.lift_after and 'strict priority')
end

-- The groups whose controls shards must share, which includes any that was given some before it was registered.
local function controlled_groups(base)
  local names = registered(base)
  for field in pairs(as_map(redis.call('HGETALL', base .. 'meta'))) do
    names[#names + 1] = field:match('^early:(.+)$')
  end
  return names
end
