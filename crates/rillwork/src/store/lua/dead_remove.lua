-- Includes: prelude, shared, dead, header, places, limits, keyed, ending.
-- Purges or replays dead letters that are still there.
-- Keys: the partition. Arguments: call token; how long to remember it; group; then for each letter: entry id, job id,
--   and the job to put on the group's redo stream, which is empty for a purge.
-- Reply: {how many were there}.
local group = group_of(KEYS[1], ARGV[3])
expect_type(group.lanes[REDO], 'stream')
expect_type(group.dead_ids, 'hash')

local function replay(id, job)
  make_ready(group.retry, id, job)
  redis.call('HDEL', record_of(group, id), 'state', 'reason', 'error')
  local extensions = extensions_of(job)
  local lock, kind = lock_in(KEYS[1], extensions)
  -- A replay is never refused, so a job that has taken the key meanwhile keeps it.
  if lock and kind == UNIQUE_UNTIL_ENDED and is_primary(group) then
    local origin = extensions[ORIGIN]
    local entry_id = origin and #origin == 16 and string.format('%.0f-%.0f', struct.unpack('>I8I8', origin)) or ''
    redis.call('SET', lock, address_of(job, extensions, entry_id), 'NX')
  end
end

return once(ARGV[1], ARGV[2], function()
  local removed = 0
  for i = 4, #ARGV, 3 do
    local entry_id, job_id, job = unpack(ARGV, i, i + 2)
    if fields_at(group.dead, entry_id) then
      if job == '' then
        redis.call('UNLINK', record_of(group, job_id))
      else
        replay(job_id, job)
      end
    end
    removed = removed + remove_dead(group, entry_id, job_id)
  end
  publish(KEYS[1])
  return removed
end)
