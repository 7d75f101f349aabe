-- Changes the settings of a queue and of one of its groups, and reads them. The first partition is changed before the
-- others.
-- Keys: the partition. Arguments: group; then any number of changes, each a name and a value:
--   for the queue, `retention`, `keep_finished` with a time and a count or an empty string, or `primary`;
--   for the group, `limits`, `restore` or `override` with their text; `clear_override`; `pause_for` or `pause_until`
--   with a time; `resume`; `dead_cap` with a number or an empty string.
-- Reply: {the retention; the primary group; the list of shards; the groups that may have settings; paused until, or 0;
--   and as lists of one or none, the declared limits, the override, the cap on dead letters and the bounds on finished
--   jobs}.
local clock = require('script/clock')
local commit = require('script/commit')
local gate = require('flow/gate')
local keys = require('queues/keys')
local limits = require('flow/limits')
local meta = require('queues/meta')
local rate = require('flow/rate')
local server = require('script/server')
local group = meta.open_group(KEYS[1], ARGV[1])
local partition, fields = group.partition, meta.fields(group.partition)

server.expect_type(group.state, 'hash')
local state = {}
state.paused_until, state.limits, state.override, state.dead_cap, state.ready_at =
  unpack(redis.call('HMGET', group.state, 'paused_until', 'limits', 'override', 'dead_cap', 'ready_at'))
local has_changed, now = false, clock.now()

local function set_for_queue(field, value)
  if partition.exists then
    fields[field], has_changed = value, true
    commit.write('HSET', partition.meta, field, value)
  end
end

-- Says whether that is a change. The value false deletes the field.
local function set(field, value)
  if state[field] == value then
    return false
  elseif value then
    commit.write('HSET', group.state, field, value)
  else
    commit.write('HDEL', group.state, field)
  end
  state[field], has_changed = value, true
  if not fields[meta.group_field(partition.format, group.name)] then
    set_for_queue('early:' .. group.name, '1')
  end
  return true
end

local function set_pause(time)
  -- A rewind's own pause may hide this one.
  local besides = redis.call('HGET', group.state, 'paused_besides')
  if besides then
    has_changed = true
    commit.write('HSET', group.state, 'paused_besides', time and math.max(tonumber(besides), time) or 0)
  end
  -- A handler's short pause must not end an operator's.
  if set('paused_until', time and server.as_text(math.max(tonumber(state.paused_until) or 0, time))) then
    gate.raise(group)
  end
end

local function set_limits(field, text)
  if text and text ~= state[field] and partition.shards ~= '' and limits.unshardable(text) then
    server.fail('SHARDED a queue with several shards cannot have ' .. limits.unshardable(text)
      .. '; limits for each key or tenant do work')
  elseif (field == 'limits' and text == '' and not state.limits) or not set(field, text) then
    return
  end
  local allowed = limits.parse(state.override or state.limits)
  local ready_at = rate.within_reach(allowed.pace, tonumber(state.ready_at) or 0)
  commit.write('HSET', group.state, 'ready_at', ready_at, 'rescan', 0)
  if allowed.any then
    set_for_queue('scripted', '1')
  end
  gate.raise(group)
end

local CHANGES = {
  retention = function(time) set_for_queue('retention', time) end,
  keep_finished = function(bounds)
    if partition.exists and bounds ~= (partition.keeps_finished or '') then
      require('finished/kept').set_bounds(partition, bounds)
      has_changed = true
    end
  end,
  limits = function(text) set_limits('limits', text) end,
  restore = function(text) return state.limits or set_limits('limits', text) end,
  override = function(text) set_limits('override', text) end,
  clear_override = function() set_limits('override', false) end,
  pause_for = function(time) set_pause(now + time) end,
  pause_until = function(time) set_pause(tonumber(time)) end,
  resume = function() set_pause(false) end,
  dead_cap = function(cap) set('dead_cap', cap ~= '' and cap) end,
  primary = function(name)
    if name ~= partition.primary and meta.registered_at(keys.group(partition, name)) > 0 then
      require('queues/handover').begin(partition, name)
      has_changed = true
    end
  end,
}
for i = 2, #ARGV, 2 do
  CHANGES[ARGV[i]](ARGV[i + 1])
end
if has_changed and partition.exists then
  commit.write('HINCRBY', partition.meta, 'controls', 1)
end
if has_changed then
  commit.run()
end

local paused_until = tonumber(state.paused_until) or 0
return {
  tonumber(fields.retention) or 0, partition.primary, partition.shards, meta.configured_groups(partition),
  paused_until > now and paused_until or 0, { state.limits or nil }, { state.override or nil },
  { state.dead_cap or nil }, { partition.keeps_finished or nil },
}
