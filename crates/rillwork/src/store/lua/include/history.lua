-- A group's outcomes by the minute, for a day. Minutes that are a day apart share a field, which says whose it is.

local MINUTE, MINUTES_KEPT = 60000, 1440

local function counts_in(stored, minute)
  local own, done, failed, dead = (stored or ''):match('^(%d+) (%d+) (%d+) (%d+)')
  return tonumber(own) == minute and { tonumber(done), tonumber(failed), tonumber(dead) } or { 0, 0, 0 }
end

local function add_to_history(group, done, failed, dead)
  local history, minute = group.own .. 'history', math.floor(now() / MINUTE)
  local counts = counts_in(redis.call('HGET', history, minute % MINUTES_KEPT), minute)
  local sums = string.format('%.0f %.0f %.0f %.0f', minute, counts[1] + done, counts[2] + failed, counts[3] + dead)
  redis.call('HSET', history, minute % MINUTES_KEPT, sums)
  redis.call('PEXPIRE', history, MINUTES_KEPT * MINUTE)
end
