-- Overwrites what erased children have reported to their parent, in the next part of its mail. A report keeps its
-- length, since the journal names places in the mail.
-- Keys: the parent's partition. Arguments: the parent's id; where to go on, from 0; the children's ids.
-- Reply: {where to go on, or -1 at the end}.
local commit = require('script/commit')
local keys = require('queues/keys')
local mail = require('workflow/mail')
local meta = require('queues/meta')
local key, start = keys.mail({ partition = meta.open(KEYS[1]), id = ARGV[1] }), tonumber(ARGV[2])
local WINDOW, HEAD, ID_BYTES = 256 * 1024, 13, 36
-- As in `job/workflow/journal/call.rs`.
local ERASED, DONE_WITH_NO_OUTPUT = '\6', '\0\192'

local is_erased = {}
for i = 3, #ARGV do
  is_erased[ARGV[i]] = true
end
local window, at = redis.call('GETRANGE', key, start, start + WINDOW - 1), 0
while at + HEAD + ID_BYTES + #DONE_WITH_NO_OUTPUT <= #window do
  local kind, _, name_bytes, body_bytes = struct.unpack('>BI6I2I4', window, at + 1)
  local body_at = at + HEAD + name_bytes
  local says_nothing = body_bytes < 2 or window:sub(body_at + 1, body_at + body_bytes) == DONE_WITH_NO_OUTPUT
  if kind == mail.REPORT and is_erased[window:sub(at + HEAD + 1, body_at)] and not says_nothing then
    commit.write('SETRANGE', key, start + body_at, ERASED .. ('\0'):rep(body_bytes - 1))
  end
  at = body_at + body_bytes
end
commit.run()
return { #window < WINDOW and -1 or start + at }
