-- Goes in front of a script, and keeps in the key `heaviest` the most bytes that one call has read, if they are many.
local redis = (function(real)
  local shadow, loaded = setmetatable({}, { __index = real }), 0
  local function size_of(reply)
    local size = type(reply) == 'string' and #reply or 0
    for _, part in ipairs(type(reply) == 'table' and reply or {}) do
      size = size + size_of(part)
    end
    return size
  end
  for _, name in ipairs({ 'call', 'pcall' }) do
    shadow[name] = function(...)
      local reply = real[name](...)
      loaded = loaded + size_of(reply)
      if loaded > 100000 and loaded > (tonumber(real.call('GET', 'heaviest')) or 0) then
        real.call('SET', 'heaviest', string.format('%d', loaded))
      end
      return reply
    end
  end
  return shadow
end)(redis);
