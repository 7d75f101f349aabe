-- Includes: prelude, shared, workers.
-- Deletes a group with everything that it has not finished, unless it has workers.
-- Keys: the partition. Arguments: the group.
-- Reply: {the number of live workers, which is 0 if the group is gone}.
local base, name = KEYS[1], ARGV[1]
local group, meta = group_of(base, name), base .. 'meta'
local workers = live_workers(group)
if workers > 0 then
  return { workers }
end

redis.call('HDEL', meta, 'group:' .. name, 'early:' .. name)
for lane = REDO, #group.lanes, 2 do
  local redo = group.lanes[lane]
  if_present('XGROUP', 'DESTROY', group.lanes[lane + 1], name)
  redis.call('UNLINK', redo, redo .. ':places', redo .. ':cancelled')
end
redis.call('UNLINK', group.retry.ids, group.retry.jobs, group.dead, group.dead_ids)
redis.call('UNLINK', group.workers, group.state, group.gate, group.stopping)
for _, key in ipairs({ 'history', 'keys', 'holders', 'cooling', 'parked', 'parked:jobs', 'parked:since' }) do
  redis.call('UNLINK', group.own .. key)
end
if redis.call('HGET', meta, 'primary') == name then
  local heir = registered(base)[1]
  if heir then
    redis.call('HSET', meta, 'primary', heir)
  else
    redis.call('HDEL', meta, 'primary')
  end
end
return { 0 }
