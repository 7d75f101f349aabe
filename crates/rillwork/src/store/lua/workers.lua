-- Includes: prelude, shared, workers.
-- Keys: the partition. Arguments: the group.
-- Reply: {0, {{lease, last heartbeat, since when heartbeats have had no gap, whether it is alive, name}...}}.
local group, rows = group_of(KEYS[1], ARGV[1]), {}
expect_type(group.workers, 'hash')
for name, record in pairs(as_map(redis.call('HGETALL', group.workers))) do
  local worker = parse_worker(record)
  if worker then
    rows[#rows + 1] = { worker.lease, worker.seen, worker.since, is_alive(worker) and 1 or 0, name }
  end
end
return { 0, rows }
