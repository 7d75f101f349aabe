-- The common case of enqueue.lua: a new batch of plain jobs, from a producer that has a record, for a queue with no
-- cap. It goes in front of the helpers, so that a lone enqueue does not pay for defining their functions.
local latest, asleep, max_backlog = unpack(redis.call('MGET', KEYS[2], KEYS[1] .. 'asleep', KEYS[1] .. 'cap'))
-- Sequence numbers have a fixed width, so a record sorts below the number of any later batch.
if latest and latest < ARGV[1] and not max_backlog and ARGV[4] == '' then
  local call, argv, stream = redis.call, ARGV, KEYS[1] .. 'stream'
  local ids = redis.pcall('XADD', stream, '*', 'job', argv[5])
  -- After a failure, the general case finds its cause.
  if not ids.err then
    if argv[6] then
      ids = { ids }
      for i = 6, #argv do
        ids[i - 4] = call('XADD', stream, '*', 'job', argv[i])
      end
      ids = table.concat(ids, ' ')
    end
    call('SET', KEYS[2], argv[1] .. ' ' .. ids, 'PX', argv[3])
    if asleep then
      call('DEL', KEYS[1] .. 'asleep')
      redis.pcall('SPUBLISH', KEYS[1] .. 'hints', 'ready')
    end
    return ids
  end
end

