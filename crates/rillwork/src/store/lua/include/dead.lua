-- Removing dead letters.

local function remove_dead(group, entry_id, job_id)
  if redis.call('HGET', group.dead_ids, job_id) == entry_id then
    redis.call('HDEL', group.dead_ids, job_id)
  end
  return redis.call('XDEL', group.dead, entry_id)
end

-- Drops some of the oldest dead letters above the group's cap, counts them, and says how many they were.
local function enforce_dead_cap(group, most)
  local cap = tonumber(redis.call('HGET', group.state, 'dead_cap'))
  local surplus = cap and math.min(redis.call('XLEN', group.dead) - cap, most) or 0
  if surplus <= 0 then
    return 0
  end
  local oldest = read_range(group.dead, '-', '+', surplus, MAX_BYTES)
  for _, entry in ipairs(oldest) do
    remove_dead(group, entry[1], as_map(entry[2]).id or '')
  end
  redis.call('HINCRBY', group.state, 'dead_dropped', #oldest)
  return #oldest
end
