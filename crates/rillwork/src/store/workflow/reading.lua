-- Reads a job's journal and its mail, as far as the call's budget goes.
local budget = require('script/budget')
local keys = require('queues/keys')
local state = require('workflow/state')
local reading = {}

local function piece_of(key, offset)
  local most = math.max(1, budget.left)
  local bytes = redis.call('GETRANGE', key, offset, offset + most - 1)
  budget.spend(#bytes)
  return bytes, #bytes < most
end

-- Gives 1 if both have been read to their ends, and the bytes from these offsets on. Without a `workflow`, no mail.
function reading.read(group, workflow, id, offset, mail_offset)
  local journal, is_whole = piece_of(keys.journal(group, id), offset)
  local mail = ''
  if is_whole and workflow and state.exists(workflow) then
    mail, is_whole = piece_of(keys.mail(workflow), mail_offset)
  end
  return is_whole and 1 or 0, journal, mail
end

return reading
