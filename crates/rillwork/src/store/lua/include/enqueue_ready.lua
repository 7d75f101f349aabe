-- The common case of enqueue.lua: a new batch with no delayed job, from a producer that has a record. It goes in front
-- of the prelude, so that a lone enqueue does not pay for defining that one's functions.
local record, asleep = unpack(redis.call('MGET', KEYS[2], KEYS[1] .. 'asleep'))
-- Sequence numbers have a fixed width, so a record sorts below the number of any later batch.
if record and record < ARGV[1] and not asleep and ARGV[4] == '' then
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
    return ids
  end
end

