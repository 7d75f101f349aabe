-- Includes: prelude, history.
-- Keys: the partition. Arguments: group; how many minutes, up to the present one.
-- Reply: {the first of those minutes, {{done, failed, dead}...}}.
local history, count = group_of(KEYS[1], ARGV[1]).own .. 'history', math.min(ARGV[2], MINUTES_KEPT)
expect_type(history, 'hash')
local first, fields, rows = math.floor(now() / MINUTE) - count + 1, {}, {}
for i = 1, count do
  fields[i] = (first + i - 1) % MINUTES_KEPT
end
for i, stored in ipairs(redis.call('HMGET', history, unpack(fields))) do
  rows[i] = counts_in(stored, first + i - 1)
end
return { first, rows }
