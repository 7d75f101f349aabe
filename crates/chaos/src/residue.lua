-- Lists the keys that never expire, but for empty streams.
local keys = {}
for _, key in ipairs(redis.call('KEYS', '*')) do
  local is_empty = redis.call('TYPE', key).ok == 'stream' and redis.call('XLEN', key) == 0
  if redis.call('PTTL', key) == -1 and not is_empty then
    keys[#keys + 1] = key
  end
end
return keys
