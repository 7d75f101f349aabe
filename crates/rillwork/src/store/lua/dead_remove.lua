-- Includes: prelude, shared.
-- Purges or replays dead letters that are still there.
-- Keys: the partition. Arguments: call token; how long to remember it; group; then for each letter: entry id, job id,
--   and the job to put on the group's redo stream, which is empty for a purge.
-- Reply: {how many were there}.
local group = group_of(KEYS[1], ARGV[3])
expect_type(group.lanes[REDO], 'stream')
expect_type(group.dead_ids, 'hash')
return once(ARGV[1], ARGV[2], function()
  local removed = 0
  for i = 4, #ARGV, 3 do
    local entry_id, job_id, job = unpack(ARGV, i, i + 2)
    if job ~= '' and fields_at(group.dead, entry_id) then
      redis.call('XADD', group.lanes[REDO], '*', 'job', job)
    end
    removed = removed + remove_dead(group, entry_id, job_id)
  end
  wake(KEYS[1])
  return removed
end)
