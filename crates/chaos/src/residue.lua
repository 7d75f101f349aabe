-- Lists the keys that never expire. Leaves out empty streams, the barriers (sets that format 2 puts under format 1's
-- key names), and any index of batches whose batches all exist, since those batches' own keys are listed.
local function lists_only_batches(key)
  for _, id in ipairs(redis.call('ZRANGE', key, 0, -1)) do
    if redis.call('EXISTS', key:sub(1, -3) .. ':' .. id) == 0 then
      return false
    end
  end
  return true
end

local keys = {}
for _, key in ipairs(redis.call('KEYS', '*')) do
  local kind = redis.call('TYPE', key).ok
  local is_empty = kind == 'stream' and redis.call('XLEN', key) == 0
  local is_barrier = kind == 'set' and key:find(':cooling$')
  local is_list = key:find(':batches$') and lists_only_batches(key)
  if redis.call('PTTL', key) == -1 and not (is_empty or is_barrier or is_list) then
    keys[#keys + 1] = key
  end
end
return keys
