-- Looks after the keys that no job's end will touch.

local KEYS_PER_CALL, AUDITED_PER_SECOND = 200, 20

-- Gives whether there is more to do at once.
local function tend_keys(group)
  local cooling = group.own .. 'cooling'
  local cooled = redis.call('ZRANGE', cooling, '-inf', now_exact(), 'BYSCORE', 'LIMIT', 0, KEYS_PER_CALL)
  local function look_at(key)
    key_record(group, key)
    defer('ZREM', cooling, key)
  end
  for _, key in ipairs(cooled) do
    look_at(key)
  end

  -- A change of limits may have made room under any key.
  local cursor, audited = unpack(redis.call('HMGET', group.state, 'rescan', 'audited'))
  if cursor then
    local page = redis.call('HSCAN', group.keys, cursor, 'COUNT', KEYS_PER_CALL)
    for key in pairs(as_map(page[2])) do
      look_at(key)
    end
    cursor = page[1] ~= '0' and page[1]
    if cursor then
      redis.call('HSET', group.state, 'rescan', cursor)
    else
      redis.call('HDEL', group.state, 'rescan')
    end
  end

  -- A holder whose job somebody has deleted would block its key for good.
  if math.abs(now() - (tonumber(audited) or 0)) >= 1000 then
    redis.call('HSET', group.state, 'audited', now())
    local sample = redis.call('HRANDFIELD', group.holders, AUDITED_PER_SECOND, 'WITHVALUES')
    for id, holder in pairs(as_map(sample)) do
      if not locate(group, id, holder_entry(holder)) then
        release(group, id)
      end
    end
  end
  save_keys(group)
  return cursor
end
