-- Reads a group's waiting and running times, by the shortest periods that reach back far enough.
-- Keys: the partition. Arguments: group; how many minutes, a day's at most, up to the present one.
-- Reply: {the minutes in a period, the numbers of the first and the last, the stored rows, which may be of others}.
local meta = require('queues/meta')
local periods = require('inspect/periods')
local server = require('script/server')
local times, minutes_back = meta.open_group(KEYS[1], ARGV[1]).times, ARGV[2] - 1

local length
for _, each in ipairs(periods.LENGTHS) do
  length = length or minutes_back <= each * (periods.KEPT - 1) and each
end
local first, last, fields, rows = periods.number(length, minutes_back), periods.number(length, 0), {}, {}
for number = first, last do
  fields[#fields + 1] = periods.field(length, number)
end
server.expect_type(times, 'hash')
for _, stored in ipairs(redis.call('HMGET', times, unpack(fields))) do
  rows[#rows + 1] = stored or nil
end
return { length, first, last, rows }
