-- Creates a partition, and registers groups on it. A new group starts at the oldest entry kept.
-- Keys: the partition. Arguments: the format for a new one; 1 to use priorities; 1 if a worker waits for hints; 1 if
--   jobs may be larger than usual; the list of shards that a new one is to get; then the groups.
-- Reply: its layout, after how many groups are new.
local clock = require('script/clock')
local commit = require('script/commit')
local entries = require('delivery/entries')
local keys = require('queues/keys')
local meta = require('queues/meta')
local server = require('script/server')
local partition = meta.open(KEYS[1])
local fields = meta.fields(partition)

local function set(field, value)
  if fields[field] ~= value then
    fields[field] = value
    commit.gather('HSET', partition.meta, field, value)
  end
end

local function expect_types(owner, types)
  for key, wanted in pairs(types) do
    server.expect_type(owner[key], wanted)
  end
end

if not partition.exists then
  partition.format = tonumber(ARGV[1])
  set('format', ARGV[1])
  if ARGV[5] ~= '' then
    set('planned_shards', ARGV[5])
  end
end
expect_types(partition, { stream = 'stream', delayed = 'zset', delayed_jobs = 'hash' })
local names, existing, since = { unpack(ARGV, 6) }, meta.groups(partition)
if ARGV[2] == '1' and not partition.has_priorities then
  partition.has_priorities, partition.lanes_in_use = true, 6
  set('priorities', '1')
  for _, name in ipairs(existing) do
    names[#names + 1] = name
  end
end
if partition.has_priorities or ARGV[3] == '1' then
  set('scripted', '1')
end
if ARGV[4] == '1' then
  set('large', '1')
end

local function join(group)
  expect_types(group, { retry = 'zset', retry_jobs = 'hash', dead = 'stream', dead_ids = 'hash', workers = 'hash' })
  server.expect_type(group.state, 'hash')
  for lane = 1, partition.lanes_in_use do
    local stream = keys.lane(group, lane)
    server.expect_type(stream, 'stream')
    if not entries.reader(group, lane) then
      commit.write('XGROUP', 'CREATE', stream, group.name, '0', 'MKSTREAM')
      if partition.has_priorities or partition.has_tenants or redis.call('EXISTS', keys.tombstones(stream)) == 1 then
        require('flow/gate').raise(group)
      end
    end
  end
end

-- Each group gets a later time than the one before, since their order decides which becomes primary next.
local added, latest, joined = 0, since[existing[#existing]] or 0, {}
for _, name in ipairs(names) do
  local group = keys.group(partition, name)
  if not joined[name] then
    joined[name] = true
    join(group)
    if not since[name] then
      added, latest = added + 1, math.max(clock.now(), latest + 1)
      set(meta.group_field(partition.format, name), server.as_text(latest))
      if partition.format > 1 then
        require('format1/barriers').put_up(group)
      end
    end
    set('primary', fields.primary or name)
  end
end
commit.run()
return meta.layout(partition, added)
