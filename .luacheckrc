-- Run through `cargo xtask lint`, which puts the helper files that a script includes in front of it.
std = "lua51"
read_globals = { "redis", "KEYS", "ARGV", "struct", "cjson", "bit" }
max_line_length = 120
