-- Keys: any of the client's, which need not exist.
-- Reply: {now}.
return { require('script/clock').now() }
