-- Includes: prelude, shared.
-- Keys: the partition. Arguments: the group.
-- Reply: {0, {{count, consumer}...}}, with a consumer once for each lane.
local group, rows = group_of(KEYS[1], ARGV[1]), {}
for _, stream in ipairs(lanes_in_use(group)) do
  expect_type(stream, 'stream')
  for _, row in ipairs((if_present('XPENDING', stream, group.name) or {})[4] or {}) do
    rows[#rows + 1] = { tonumber(row[2]), row[1] }
  end
end
return { 0, rows }
