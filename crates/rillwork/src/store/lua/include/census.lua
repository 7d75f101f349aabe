-- Counts a group's jobs without walking them. For a group that is not registered it counts what one would find.

-- Gives the jobs that are waiting and running, whether the first is exact, and when the oldest became ready.
local function count_ready(group)
  local waiting, running, exact, oldest = 0, 0, 1, math.huge
  for _, stream in ipairs(lanes_in_use(group)) do
    expect_type(stream, 'stream')
    local reader, length = groups_on(stream)[group.name], redis.call('XLEN', stream)
    local after = reader and '(' .. reader['last-delivered-id'] or '-'
    local first = redis.call('XRANGE', stream, after, '+', 'COUNT', 1)[1]
    running = running + (reader and reader.pending or 0)
    if first then
      local unread = reader and reader.lag or length
      if reader and not reader.lag then
        -- Redis loses count for a group that was created after entries were deleted by id.
        unread, exact = length - reader.pending, 0
      end
      unread = math.max(0, unread - unread_tombstones(stream, reader))
      waiting, oldest = waiting + unread, unread > 0 and math.min(oldest, (split_id(first[1]))) or oldest
    end
  end
  local parked = { ids = group.own .. 'parked:since' }
  return waiting + redis.call('ZCARD', parked.ids), running, exact, math.min(oldest, first_due(parked) or oldest)
end

-- What the slowest group has not finished, and the delayed jobs that no group has seen.
local function backlog_of(base)
  local names, most = registered(base), 0
  for _, name in ipairs(#names > 0 and names or { '' }) do
    local group = group_of(base, name)
    local waiting, running = count_ready(group)
    most = math.max(most, waiting + running + redis.call('ZCARD', group.retry.ids))
  end
  return most + redis.call('ZCARD', delayed_of(base).ids)
end
