-- A workflow's mail: the signals and the children's reports that it has been sent, in the order of their arrival.
local clock = require('script/clock')
local commit = require('script/commit')
local keys = require('queues/keys')
local server = require('script/server')
-- The kinds of entry that scripts write, as in `job/workflow/journal/entry.rs`.
local mail = { ENDED = 9, SIGNAL = 10, REPORT = 11, MOST_BYTES = 64 * 1024 * 1024 }

-- The same layout serves the journal.
function mail.entry(kind, name, body)
  return struct.pack('>BI6I2I4c0c0', kind, clock.now(), #name, #body, name, body)
end

function mail.length(workflow)
  if not workflow.mail_length then
    workflow.mail_key = keys.mail(workflow)
    workflow.mail_length = redis.call('STRLEN', workflow.mail_key)
    server.note_type(workflow.mail_key, 'string')
  end
  return workflow.mail_length
end

function mail.has_room(workflow, bytes)
  return mail.length(workflow) + bytes <= mail.MOST_BYTES
end

function mail.add(workflow, kind, name, body)
  local entry = mail.entry(kind, name, body)
  workflow.mail_length = mail.length(workflow) + #entry
  if not workflow.new_mail then
    local key, new = workflow.mail_key, {}
    workflow.new_mail = new
    commit.expect('APPEND', key, '')
    commit.step(function()
      redis.call('APPEND', key, table.concat(new))
    end)
  end
  workflow.new_mail[#workflow.new_mail + 1] = entry
end

return mail
