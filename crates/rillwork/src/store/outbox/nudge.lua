-- Tells the relays that rows have been committed.
-- Keys: the hash of their reports, whose name is also the channel's.
-- Reply: {how many have heard it}.
return { redis.call('SPUBLISH', KEYS[1], 'nudge') }
