-- Includes: prelude, shared, workers, dead, header, places.
-- Frees a bounded number of entries that every group has finished.
--
-- Two rules keep the `lag` that Redis reports exact: trim only below what any group still needs, and delete by id only
-- strictly below every group's last delivered id.
--
-- Keys: the partition. Arguments: group; lane; where to go on, or nothing to start.
-- Reply: {0, where to go on, as a list that is empty when done; {a group with no worker that holds entries, how many}}.
local base, lane, resume = KEYS[1], tonumber(ARGV[2]), ARGV[3]
local group = group_of(base, ARGV[1])
local stream = group.lanes[lane]
-- A place costs more to drop than its entry.
local TRIM, PAGE = redis.call('EXISTS', stream .. ':places') == 1 and 3000 or 10000, 500

local readers = groups_on(stream)
local required = lane % 2 == REDO and { group.name } or registered(base)
for _, name in ipairs(required) do
  if not readers[name] then
    return { 0, {}, {} }
  end
end
if #required == 0 then
  return { 0, {}, {} }
end

-- The floor is the oldest entry that some group needs. The slowest group is the one that has read the least.
local floor, slowest
for name, reader in pairs(readers) do
  local last = reader['last-delivered-id']
  local millis, sequence = split_id(last)
  local needed = reader.pending > 0 and redis.call('XPENDING', stream, name, '-', '+', 1)[1][1]
    or string.format('%.0f-%.0f', millis, sequence + 1)
  if not floor or id_below(needed, floor) then
    floor = needed
  end
  if not slowest or id_below(last, slowest['last-delivered-id']) then
    slowest = reader
  end
end
local ceiling = slowest['last-delivered-id']
local retention = lane % 2 ~= REDO and tonumber(redis.call('HGET', base .. 'meta', 'retention')) or 0
if retention > 0 then
  local kept_from = string.format('%.0f-0', math.max(0, now() - retention))
  floor = id_below(kept_from, floor) and kept_from or floor
  ceiling = id_below(kept_from, ceiling) and kept_from or ceiling
end

-- Drops the places of entries whose time lies strictly between these.
local function forget_places(after, before)
  local from = string.format('%.0f', (after + 1) * SCORES_PER_MILLI)
  redis.call('ZREMRANGEBYSCORE', stream .. ':places', from, string.format('(%.0f', before * SCORES_PER_MILLI))
end

-- Drops the places and tombstones of entries that have been trimmed.
local function forget_trimmed()
  local places, tombstones = stream .. ':places', stream .. ':cancelled'
  if redis.call('EXISTS', places, tombstones) == 0 then
    return
  end
  local oldest = redis.call('XRANGE', stream, '-', '+', 'COUNT', 1)[1]
  if not oldest then
    return redis.call('UNLINK', places, tombstones)
  end
  forget_places(-1, (split_id(oldest[1])))
  if redis.call('EXISTS', tombstones) == 1 then
    redis.call('ZREMRANGEBYLEX', tombstones, '-', '(' .. tombstone_for(oldest[1]))
  end
end

-- Deletes the finished entries that lie between pending ones, without loading the pending ones.
local function delete_between(after)
  local stops, upper = {}, ceiling
  for name in pairs(readers) do
    local rows = redis.call('XPENDING', stream, name, '(' .. after, '+', PAGE)
    if #rows == PAGE and id_below(rows[PAGE][1], upper) then
      upper = rows[PAGE][1]
    end
    for _, row in ipairs(rows) do
      stops[#stops + 1] = { row[1], split_id(row[1]) }
    end
  end
  stops[#stops + 1] = { upper, split_id(upper) }
  table.sort(stops, function(a, b)
    return a[2] < b[2] or (a[2] == b[2] and a[3] < b[3])
  end)

  local work, room = 2 * PAGE, MAX_BYTES
  for _, stop in ipairs(stops) do
    local entries, bytes, whole = read_range(stream, '(' .. after, '(' .. stop[1], work, room)
    local ids = {}
    for i, entry in ipairs(entries) do
      ids[i] = entry[1]
    end
    if #ids > 0 then
      redis.call('XDEL', stream, unpack(ids))
      forget_places(split_id(after), (split_id(ids[#ids])))
    end
    if not whole then
      return { ids[#ids] or after }
    end
    if stop[1] == upper then
      break
    end
    after, work, room = stop[1], work - #ids - 1, room - bytes
  end
  return upper == ceiling and {} or { upper }
end

if resume and resume ~= 'trim' then
  return { 0, id_below(resume, ceiling) and delete_between(resume) or {}, {} }
end

-- One call drops a bounded number of bytes, so a burst of dead letters can leave some above the cap.
if enforce_dead_cap(group, PAGE) > 0 then
  return { 0, { 'trim' }, {} }
end

-- Only the approximate form takes a limit.
if redis.call('XTRIM', stream, 'MINID', '~', floor, 'LIMIT', TRIM) >= TRIM / 2 then
  forget_trimmed()
  return { 0, { 'trim' }, {} }
end
redis.call('XTRIM', stream, 'MINID', floor)
forget_trimmed()

local length, absent = redis.call('XLEN', stream), {}
local is_behind = length > 0 and (slowest.lag or 1) + slowest.pending > 0
if is_behind and slowest.name ~= group.name and live_workers(group_of(base, slowest.name)) == 0 then
  absent = { slowest.name, length }
end

-- Deleting by id costs far more than trimming, so it waits until the floor has not passed the last turn's ceiling.
local mark = 'delivered:' .. lane
local last_ceiling = redis.call('HGET', group.state, mark)
redis.call('HSET', group.state, mark, ceiling)
local pinned = last_ceiling and id_below(floor, last_ceiling) and id_below(floor, ceiling)
local has_finished = length > slowest.pending + (slowest.lag or 0) + 1
return { 0, pinned and has_finished and delete_between(floor) or {}, absent }
