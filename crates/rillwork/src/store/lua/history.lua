-- Includes: prelude, history.
-- Keys: the partition. Arguments: group; how many minutes, a day's at most, up to the present one.
-- Reply: {the first of those minutes, the stored rows as lines in any order, which may include other minutes}.
local history, count = group_of(KEYS[1], ARGV[1]).own .. 'history', tonumber(ARGV[2])
expect_type(history, 'hash')
local first = math.floor(now() / MINUTE) - count + 1
-- Naming a field costs several times as much as reading one.
if count >= MINUTES_KEPT / 4 then
  return { first, table.concat(redis.call('HVALS', history), '\n') }
end
local fields, rows = {}, {}
for i = 1, count do
  fields[i] = (first + i - 1) % MINUTES_KEPT
end
for _, stored in ipairs(redis.call('HMGET', history, unpack(fields))) do
  rows[#rows + 1] = stored or nil
end
return { first, table.concat(rows, '\n') }
