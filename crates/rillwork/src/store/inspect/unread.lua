-- How many of a lane's entries a group has not read.
--
-- The server's `lag` says that without a walk, but it has none for a group that is behind a deleted entry. And Redis
-- 7.0 and 7.2 neither log nor replicate the count of read entries on which it rests, so after a restart or a failover
-- it is too high for good. So each trim leaves a mark, the last delivered id with that count, which shows such a loss,
-- and a short walk from either end settles what it can.
local entries = require('delivery/entries')
local keys = require('queues/keys')
local server = require('script/server')
local unread = {}

local SHORT_WALK, LONG_WALK = 8, 250

local function mark_field(lane)
  return 'read:' .. lane
end

-- The server's lag, mended by the mark, or nil if it is known to be wrong.
local function lag_of(group, lane, reader, bound)
  local lag, read = reader.lag, reader['entries-read'] or 0
  local mark = lag and lag > 0 and redis.call('HGET', group.state, mark_field(lane))
  local marked_id, marked = (mark or ''):match('^(%S+) (%d+)$')
  if marked_id == reader.last and reader['entries-read'] then
    lag = lag + read - marked
  elseif marked_id and read < tonumber(marked) and entries.is_below(marked_id, reader.last) then
    return nil
  end
  return lag and lag >= 0 and lag <= bound and lag or nil
end

-- Gives the count, whether it is exact, and the first unread entry if that was read. With `is_rough` none is.
function unread.count(group, lane, is_rough)
  local stream = keys.lane(group, lane)
  local length = redis.call('XLEN', stream)
  local reader = length > 0 and entries.reader(group, lane)
  if not reader then
    return length, true, length > 0 and not is_rough and redis.call('XRANGE', stream, '-', '+', 'COUNT', 1)[1]
  end
  local bound = math.max(0, length - reader.pending)
  local lag = lag_of(group, lane, reader, bound)
  if is_rough or lag == 0 then
    return lag or bound, lag ~= nil
  end
  local ahead, is_whole = entries.range(stream, '(' .. reader.last, '+', lag and SHORT_WALK or LONG_WALK)
  if is_whole or lag then
    return is_whole and #ahead or lag, true, ahead[1]
  end
  local behind, is_all = entries.range(stream, '-', reader.last, LONG_WALK)
  return is_all and length - #behind or math.min(bound, reader.lag or bound), is_all, ahead[1]
end

-- Adds a lane's jobs to the counts of `places.tally`.
function unread.add_to(counts, group, lane)
  server.expect_type(keys.lane(group, lane), 'stream')
  local count, is_exact, first = unread.count(group, lane, counts.is_rough)
  local reader = entries.reader(group, lane)
  count = count > 0 and math.max(0, count - require('lifecycle/tombstones').count_unread(group, lane, reader)) or 0
  counts.waiting, counts.running = counts.waiting + count, counts.running + (reader and reader.pending or 0)
  counts.is_bound = counts.is_bound or not is_exact
  if count > 0 and first then
    counts.oldest = math.min(counts.oldest, (entries.split_id(first[1])))
  end
end

-- How many entries the group has read since the stream began, given how many it has not, if that can be known.
function unread.entries_read(group, lane, count)
  local reader = entries.reader(group, lane)
  local added = reader.lag and reader['entries-read'] and reader.lag + reader['entries-read']
    or (entries.about(keys.lane(group, lane)) or {})['entries-added']
  return added and added >= count and added - count or nil
end

function unread.forget_mark(group, lane)
  require('script/commit').gather('HDEL', group.state, mark_field(lane))
end

-- Leaves a mark, and corrects the server where it is wrong and the user may. Gives the count.
function unread.audit(group, lane)
  local stream, reader = keys.lane(group, lane), entries.reader(group, lane)
  local count, is_exact = unread.count(group, lane, require('script/budget').is_spent())
  local read = is_exact and reader.last ~= '0-0' and unread.entries_read(group, lane, count)
  if read then
    redis.call('HSET', group.state, mark_field(lane), reader.last .. ' ' .. server.as_text(read))
  end
  local is_wrong = (reader.lag and (reader.lag ~= count or not is_exact)) or (read and not reader['entries-read'])
  if is_wrong and server.allows('XGROUP', 'SETID', stream, group.name, reader.last) then
    -- With no count the server stops giving a lag, until the group has caught up.
    redis.call('XGROUP', 'SETID', stream, group.name, reader.last, 'ENTRIESREAD', server.as_text(read or -1))
  end
  return count
end

return unread
