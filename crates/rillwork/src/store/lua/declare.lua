-- Includes: prelude, shared.
-- Creates a partition, and registers groups on it. A new group starts at the oldest entry kept.
-- Keys: the partition. Arguments: 1 to use priorities; 1 if a worker waits for hints; then the groups.
-- Reply: its layout, after how many groups are new.
local base = KEYS[1]
local meta = base .. 'meta'
expect_type(meta, 'hash')
expect_waitlist(delayed_of(base))
expect_format(base)

allow_when_full()
redis.call('HSETNX', meta, 'format', FORMAT)
local names, existing = { unpack(ARGV, 3) }, registered(base)
local gains_priorities = ARGV[1] == '1' and not has_priorities(base)
if gains_priorities then
  prioritised[base] = true
  for _, name in ipairs(existing) do
    names[#names + 1] = name
  end
end

-- Each group gets a later time than the one before, since their order decides which becomes primary next.
local added, latest = 0, #existing > 0 and registered_at(base, existing[#existing]) or 0
for _, name in ipairs(names) do
  local group = group_of(base, name)
  expect_waitlist(group.retry)
  expect_type(group.dead, 'stream')
  for _, key in ipairs({ group.dead_ids, group.workers, group.state }) do
    expect_type(key, 'hash')
  end
  for _, stream in ipairs(lanes_in_use(group)) do
    expect_type(stream, 'stream')
    if not groups_on(stream)[name] then
      redis.call('XGROUP', 'CREATE', stream, name, '0', 'MKSTREAM')
      if has_priorities(base) or redis.call('EXISTS', stream .. ':cancelled') == 1 then
        raise_gate(group)
      end
    end
  end
  latest = math.max(now(), latest + 1)
  added = added + redis.call('HSETNX', meta, 'group:' .. name, latest)
  redis.call('HSETNX', meta, 'primary', name)
end
if gains_priorities then
  redis.call('HSET', meta, 'priorities', 1)
end
if gains_priorities or ARGV[2] == '1' then
  redis.call('HSET', meta, 'scripted', 1)
end
return layout_of(added, base)
