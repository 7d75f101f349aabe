-- Includes: prelude, shared.
-- Removes a worker from each partition on which it holds nothing. Deleting a consumer would discard what it holds.
-- Keys: the partitions. Arguments: group; consumer.
-- Reply: {on how many partitions it still holds jobs}.
local name, consumer = ARGV[1], ARGV[2]
local holding = 0
for _, base in ipairs(KEYS) do
  local group, holds = group_of(base, name), false
  for _, stream in ipairs(lanes_in_use(group)) do
    holds = holds or #(if_present('XPENDING', stream, name, '-', '+', 1, consumer) or {}) > 0
  end
  if holds then
    holding = holding + 1
  else
    redis.call('HDEL', group.workers, consumer)
    redis.call('HDEL', group.state, 'alone:' .. consumer)
    for _, stream in ipairs(lanes_in_use(group)) do
      if_present('XGROUP', 'DELCONSUMER', stream, name, consumer)
    end
    -- The others may be waiting for a slot that this worker has freed.
    alert(group)
  end
end
return { holding }
