-- Takes one step in deleting a group with everything that it has not finished, unless it has workers. The steps before
-- the last hand over what a primary group owes to batches and unique keys.
-- Keys: the partition. Arguments: group; the cursor, which starts at 1.
-- Reply: {the number of live workers, which must be 0; the next cursor as a list that is empty once the group is gone}.
local commit = require('script/commit')
local handover = require('queues/handover')
local keys = require('queues/keys')
local meta = require('queues/meta')
local places = require('lifecycle/places')
local workers = require('lease/workers')
local group = meta.open_group(KEYS[1], ARGV[1])
local partition, alive = group.partition, workers.count_maybe_alive(group)
if alive > 0 then
  return { alive, {} }
end

if partition.primary == group.name then
  local names = meta.groups(partition)
  local heir = names[names[1] == group.name and 2 or 1]
  if heir then
    handover.begin(partition, heir)
  end
end
local cursor = handover.sweep(group, ARGV[2], true)
if not cursor then
  commit.write('HDEL', partition.meta, meta.group_field(partition.format, group.name), 'early:' .. group.name)
  if partition.primary == group.name then
    commit.write('HDEL', partition.meta, 'primary')
  end
  handover.forget(group)
  -- Its records stay until they expire, and an erasure has to find them.
  local now, keep = require('script/clock').now(), require('lifecycle/records').KEEP_NOTES
  commit.write('ZREMRANGEBYSCORE', partition.deleted_groups, '-inf', now - keep)
  commit.write('ZADD', partition.deleted_groups, now, group.name)
  commit.write('PEXPIRE', partition.deleted_groups, keep)
  for _, row in ipairs(places.ALL) do
    if not row.is_shared then
      row:drop(group)
    end
  end
  commit.write('UNLINK', unpack(keys.all_of(group)))
end
commit.run()
return { 0, { cursor } }
