-- Includes: prelude, shared.
-- Keys: the partition.
-- Reply: its layout, after whether it exists.
local meta = KEYS[1] .. 'meta'
expect_type(meta, 'hash')
return layout_of(redis.call('EXISTS', meta), KEYS[1])
