-- Lists every job on the server, by the mark in its payload.
-- Arguments: what comes before the job's number.
-- Reply: {{key, job number, a dead letter's reason or ''}...}.
local pattern, rows = ARGV[1] .. '(%d+)#', {}

local function scan(key, values)
  local reason = ''
  for i, value in ipairs(values) do
    reason = value == 'reason' and values[i + 1] or reason
  end
  for _, value in ipairs(values) do
    for job in value:gmatch(pattern) do
      rows[#rows + 1] = { key, job, reason }
    end
  end
end

for _, key in ipairs(redis.call('KEYS', '*')) do
  local found = redis.call('TYPE', key).ok
  if found == 'stream' then
    for _, entry in ipairs(redis.call('XRANGE', key, '-', '+')) do
      scan(key, entry[2])
    end
  elseif found == 'hash' then
    scan(key, redis.call('HVALS', key))
  end
end
return rows
