-- Includes: prelude, shared, header, places, limits, keyed.
-- Has a group read again what was enqueued from a time on, unless it has jobs under way. It never skips a job.
-- Keys: the partition. Arguments: call token; how long to remember it; group; the time, or nothing to only check.
-- Reply: {the time of the first entry that it will read again, or 0 for none; or minus the jobs under way}.
local group, time = group_of(KEYS[1], ARGV[3]), tonumber(ARGV[4])
-- A pause or a shutdown leaves jobs on the redo lanes. More than this many count as under way.
local MOST_HANDED_BACK = 5000

return once(ARGV[1], ARGV[2], function()
  local lanes, readers, handed_back = lanes_in_use(group), {}, {}
  local under_way = redis.call('ZCARD', group.retry.ids) + redis.call('ZCARD', group.own .. 'parked')
  for lane, stream in ipairs(lanes) do
    readers[lane] = groups_on(stream)[group.name]
    under_way = under_way + (readers[lane] and readers[lane].pending or 0)
    if readers[lane] and lane % 2 == REDO then
      local unread = '(' .. readers[lane]['last-delivered-id']
      local entries, _, whole = read_range(stream, unread, '+', MOST_HANDED_BACK, MAX_BYTES)
      handed_back[stream], under_way = entries, under_way + (whole and 0 or #entries)
    end
  end
  if under_way > 0 or not time then
    return -under_way
  end

  -- A job that will be read from its first entry must not run from a second one too.
  for stream, entries in pairs(handed_back) do
    for _, entry in ipairs(entries) do
      local job = job_in(entry[2])
      local origin = job and first_entry(group.base, job)
      if origin and split_id(origin) >= time then
        redis.call('ZADD', stream .. ':cancelled', 0, tombstone_for(entry[1]))
        release(group, id_of(job))
      end
    end
  end
  save_keys(group)

  local first = math.huge
  for lane = FIRST, #lanes, 2 do
    local stream, last = lanes[lane], readers[lane] and readers[lane]['last-delivered-id']
    local again = last and redis.call('XRANGE', stream, ARGV[4], last, 'COUNT', 1)[1]
    if again then
      local before = redis.call('XREVRANGE', stream, '(' .. again[1], '-', 'COUNT', 1)[1]
      redis.call('XGROUP', 'SETID', stream, group.name, before and before[1] or '0')
      first = math.min(first, (split_id(again[1])))
    end
  end
  -- It wakes readers, and some of the entries may have tombstones.
  raise_gate(group)
  return first == math.huge and 0 or first
end)
