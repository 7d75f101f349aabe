-- Lists the keys that never expire, but for empty streams and the barriers that format 2 puts under old names.
local keys = {}
for _, key in ipairs(redis.call('KEYS', '*')) do
  local kind = redis.call('TYPE', key).ok
  local is_empty = kind == 'stream' and redis.call('XLEN', key) == 0
  local is_barrier = kind == 'set' and key:find(':cooling$')
  if redis.call('PTTL', key) == -1 and not is_empty and not is_barrier then
    keys[#keys + 1] = key
  end
end
return keys
