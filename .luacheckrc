std = "lua51"
read_globals = { "redis", "KEYS", "ARGV", "struct", "cjson", "cmsgpack", "bit" }
max_line_length = 120
