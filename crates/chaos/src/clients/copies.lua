-- Lists the marks in one queue's keys, with none of the library's code.
-- Arguments: the queue; what comes before a mark's number.
-- Reply: {{number, key}...}.
local READS = {
  string = { 'GET' }, hash = { 'HGETALL' }, set = { 'SMEMBERS' }, zset = { 'ZRANGE', 0, -1 },
  stream = { 'XRANGE', '-', '+' },
}
local rows = {}

local function scan(key, value)
  for _, part in ipairs(type(value) == 'table' and value or {}) do
    scan(key, part)
  end
  for number in (type(value) == 'string' and value or ''):gmatch(ARGV[2] .. '(%d+)#') do
    rows[#rows + 1] = { number, key }
  end
end

for _, key in ipairs(redis.call('KEYS', '*{' .. ARGV[1] .. '}*')) do
  local read = READS[redis.call('TYPE', key).ok]
  scan(key, { key, read and redis.call(read[1], key, unpack(read, 2)) })
end
return rows
