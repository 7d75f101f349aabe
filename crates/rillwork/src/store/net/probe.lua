-- Keys: any keys of the client's, or none.
-- Reply: {the server's version as 0xMMmmpp, now}. Before 7.0 the version is 0.
return { rawget(redis, 'REDIS_VERSION_NUM') or 0, require('script/clock').now() }
