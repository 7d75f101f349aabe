-- Streams, groups and their metadata.

local FORMAT = '1'
local REDO, FIRST = 1, 2

local function as_map(list)
  local map = {}
  for i = 1, #list, 2 do
    map[list[i]] = list[i + 1]
  end
  return map
end

-- Runs a stream command, and gives nil where the stream or the group is gone.
local function if_present(...)
  local reply = redis.pcall(...)
  if type(reply) ~= 'table' or not reply.err then
    return reply
  end
  if not (reply.err:find('NOGROUP') or reply.err:find('no such key') or reply.err:find('requires the key')) then
    fail(reply.err)
  end
end

local function split_id(id)
  local millis, sequence = id:match('^(%d+)-(%d+)$')
  return tonumber(millis), tonumber(sequence)
end

local function id_below(a, b)
  local a_millis, a_sequence = split_id(a)
  local b_millis, b_sequence = split_id(b)
  return a_millis < b_millis or (a_millis == b_millis and a_sequence < b_sequence)
end

-- Writes that can wait go out as one command for each key, in the order of their first use.
local deferred, deferred_by_key = {}, {}
local function defer(command, key, first, second)
  local calls = deferred_by_key[key] or {}
  local call = calls[command]
  -- Lua's stack has room for 8,000 arguments.
  if not call or call[4000] then
    call = { command, key }
    deferred[#deferred + 1], deferred_by_key[key], calls[command] = call, calls, call
  end
  local size = #call
  call[size + 1], call[size + 2] = first, second
end

local function flush()
  for _, call in ipairs(deferred) do
    redis.call(unpack(call))
  end
  deferred, deferred_by_key = {}, {}
end

local prioritised = {}
local function has_priorities(base)
  if prioritised[base] == nil then
    prioritised[base] = redis.pcall('HGET', base .. 'meta', 'priorities') == '1'
  end
  return prioritised[base]
end

local function lanes_in_use(group)
  return has_priorities(group.base) and group.lanes or { group.lanes[REDO], group.lanes[FIRST] }
end

-- The name of the primary group, which is empty while there is none.
local function primary_of(base)
  return redis.call('HGET', base .. 'meta', 'primary') or ''
end

-- Has a group's workers look at its controls without waiting for their next heartbeat.
local function alert(group)
  redis.pcall('SPUBLISH', group.base .. 'hints', 'control ' .. group.name)
end

-- While its gate is up, a group starts only jobs that admit.lua has let through. That script takes the gate down.
local function raise_gate(group)
  redis.call('SET', group.gate, 1)
  alert(group)
end

-- Whether a job that was taken over has to be handed back, since it may have to wait or be cancelled.
local function must_readmit(group)
  return redis.call('EXISTS', group.gate, group.stopping) > 0 and 1 or 0
end

local function size_of(fields)
  local size = 0
  for _, field in ipairs(fields) do
    size = size + #field
  end
  return size
end

local function fields_at(stream, id)
  local entry = redis.call('XRANGE', stream, id, id)[1]
  return entry and entry[2]
end

-- XRANGE in growing steps, since sizes are unknown until read. Gives the entries, their size, and whether it saw all.
local function read_range(stream, from, to, count, max_bytes)
  local entries, bytes, step = {}, 0, 4
  while #entries < count and bytes < max_bytes do
    step = math.min(step, count - #entries)
    local found = redis.call('XRANGE', stream, from, to, 'COUNT', step)
    for _, entry in ipairs(found) do
      entries[#entries + 1] = entry
      bytes = bytes + size_of(entry[2])
    end
    if #found < step then
      return entries, bytes, true
    end
    from = '(' .. found[step][1]
    step = math.max(1, math.min(step * 4, math.floor((max_bytes - bytes) * #entries / bytes)))
  end
  return entries, bytes, false
end

-- The fence: whether this very delivery is still the consumer's.
local function owns(stream, group, consumer, id, deliveries)
  local row = (if_present('XPENDING', stream, group, id, id, 1) or {})[1]
  return row ~= nil and row[2] == consumer and row[4] == tonumber(deliveries)
end

-- The consumer groups on a stream, by name.
local function groups_on(stream)
  local groups = {}
  for _, info in ipairs(if_present('XINFO', 'GROUPS', stream) or {}) do
    local group = as_map(info)
    groups[group.name] = group
  end
  return groups
end

-- The names of the registered groups, oldest first.
local function registered(base)
  local names, since = {}, {}
  for field, value in pairs(as_map(redis.call('HGETALL', base .. 'meta'))) do
    local name = field:match('^group:(.+)$')
    if name then
      names[#names + 1], since[name] = name, tonumber(value)
    end
  end
  table.sort(names, function(a, b)
    return since[a] < since[b] or (since[a] == since[b] and a < b)
  end)
  return names
end

-- The numbers in the hash tags of the shards after the first, joined by spaces.
local function shard_list(base)
  return redis.call('HGET', base .. 'meta', 'shards') or ''
end

-- A partition has no format until it is declared.
local function expect_format(base)
  local format = redis.call('HGET', base .. 'meta', 'format')
  if format and format ~= FORMAT then
    fail('FORMAT the queue is stored in format ' .. format .. ', and this release reads format ' .. FORMAT)
  end
end

-- {a number of the caller's, the groups, the list of shards, whether there are priorities, whether every enqueue must
-- go through its script, the count of changes to controls}.
local function layout_of(number, base)
  expect_format(base)
  local meta = as_map(redis.call('HGETALL', base .. 'meta'))
  return { number, registered(base), meta.shards or '', meta.priorities or 0, meta.scripted or 0, meta.controls or 0 }
end

-- When a group was registered, or 0. A change means that the server has lost its data.
local function registered_at(base, name)
  return tonumber(redis.pcall('HGET', base .. 'meta', 'group:' .. name)) or 0
end

-- A group's retries, or with no group the queue's delayed jobs.
local function waitlist_of(base, group)
  return group == '' and delayed_of(base) or group_of(base, group).retry
end

-- Makes a change whose reply is a number, and gives a resend of the same call the same number.
local function once(token, keep_for, change)
  local key = KEYS[1] .. 'sent:' .. token
  local answer = tonumber(redis.call('GET', key))
  if not answer then
    allow_when_full()
    answer = change()
    redis.call('SET', key, answer, 'PX', keep_for)
  end
  return { answer }
end
