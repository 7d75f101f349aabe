-- Goes in front of a script, and makes a command fail when the countdown reaches zero.
--
-- A server does not refuse a command that it has just said it would accept, so those are not counted. Keys that differ
-- only in a job's id count as one.
local redis = (function(real)
  local promised = {}
  local function name_of(command, key)
    return tostring(command):upper() .. ' ' .. tostring(key):gsub(':%x+%-%x+%-%x+%-%x+%-%x+$', '')
  end
  local function fails(command, key)
    return not promised[name_of(command, key)] and real.call('DECR', 'countdown') == 0
  end

  local failure = 'ERR this command was chosen to fail'
  local shadow = setmetatable({}, { __index = real })
  function shadow.call(...)
    if fails(...) then
      error({ err = failure })
    end
    return real.call(...)
  end
  function shadow.pcall(...)
    if fails(...) then
      return { err = failure }
    end
    return real.pcall(...)
  end
  function shadow.acl_check_cmd(...)
    -- A user may lack the right to the list of batches, and a search then leaves their callbacks out.
    local is_optional = tostring(select(2, ...)):find(':batches$')
    local is_allowed = (is_optional or not fails(...)) and real.acl_check_cmd(...)
    promised[name_of(...)] = is_allowed
    return is_allowed
  end
  return shadow
end)(redis);
