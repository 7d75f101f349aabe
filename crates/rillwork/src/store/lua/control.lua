-- Includes: prelude, shared, limits.
-- Changes a group's limits or its pause, and reads them. The first partition is changed before the others.
-- Keys: the partition. Arguments: group; then any number of changes, each a name and a value:
--   `limits`, `restore` or `override` with their text; `clear_override`; `pause_for` or `pause_until` with a time;
--   `resume`.
-- Reply: {paused until, or 0; the declared limits; the override as a list; the list of shards; the groups that may
--   have controls; whether any were declared, which may have been none}.
local base = KEYS[1]
local group, meta = group_of(base, ARGV[1]), base .. 'meta'
expect_type(group.state, 'hash')
expect_type(meta, 'hash')
local function stored()
  return unpack(redis.call('HMGET', group.state, 'paused_until', 'limits', 'override'))
end

local function change(name, value)
  local paused_until, declared, override = stored()
  if name == 'restore' then
    return not declared and change('limits', value)
  elseif name == 'resume' then
    return redis.call('HDEL', group.state, 'paused_until') == 1
  elseif name == 'pause_for' or name == 'pause_until' then
    -- A handler's short pause must not end an operator's.
    local time = math.max(tonumber(paused_until) or 0, name == 'pause_for' and now() + value or tonumber(value))
    return redis.call('HSET', group.state, 'paused_until', string.format('%.0f', time))
  elseif name == 'clear_override' then
    if redis.call('HDEL', group.state, 'override') == 0 then
      return false
    end
  elseif value == (name == 'limits' and (declared or '') or override) then
    return false
  elseif shard_list(base) ~= '' and unshardable(value) then
    fail('SHARDED a queue with several shards cannot have ' .. unshardable(value) .. '; limits for each key do work')
  else
    redis.call('HSET', group.state, name, value)
  end
  local ready_at = within_reach(limits_of(group).pace, tonumber(redis.call('HGET', group.state, 'ready_at')) or 0)
  redis.call('HSET', group.state, 'ready_at', ready_at, 'rescan', 0)
  if limits_of(group).any and redis.call('EXISTS', meta) == 1 then
    redis.call('HSET', meta, 'scripted', 1)
  end
  return true
end

for i = 2, #ARGV, 2 do
  allow_when_full()
  group.limits = nil
  if change(ARGV[i], ARGV[i + 1]) then
    raise_gate(group)
    if redis.call('EXISTS', meta) == 1 then
      redis.call('HINCRBY', meta, 'controls', 1)
      if registered_at(base, group.name) == 0 then
        redis.call('HSET', meta, 'early:' .. group.name, 1)
      end
    end
  end
end

local paused_until, declared, override = stored()
paused_until = tonumber(paused_until) or 0
paused_until = paused_until > now() and paused_until or 0
return {
  paused_until, declared or '', { override or nil }, shard_list(base), controlled_groups(base), declared and 1 or 0,
}
