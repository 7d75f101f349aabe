-- Follow-ups, children and reports may belong in another cluster slot. So they are written to an outbox in the job's
-- own, in the same step as their cause, and relayed from there.
local commit = require('script/commit')
local header = require('lifecycle/header')
local keys = require('queues/keys')
-- A row's first byte is a mode of `intake.add`, or one of these.
local outbox = {
  REPORT = 9, MOVED = 10, CHILD_REPORT = 11, BATCH = 12,
  REPORT_LAYOUT = '>Bc36c16B', ENDINGS = { done = 0, dead = 1, cancelled = 2, expired = 3 },
}

function outbox.post(partition, target, row)
  partition.has_posted = partition.has_posted or {}
  if not partition.has_posted[target] then
    partition.has_posted[target] = keys.outbox(partition, target)
    commit.gather('SADD', partition.outboxes, target)
  end
  commit.write('XADD', partition.has_posted[target], '*', 'row', row)
end

-- A row with its target, for one that is kept a while before it is posted.
function outbox.addressed(target, row)
  return struct.pack('>I2', #target) .. target .. row
end

function outbox.post_addressed(partition, addressed)
  local target, rest = struct.unpack('>I2c0', addressed)
  outbox.post(partition, target, addressed:sub(rest))
end

function outbox.code_of(ending)
  return outbox.ENDINGS[ending.reason == 'expired' and ending.reason or ending.state]
end

-- Reports to the job's batch. A job that has moved to another queue will report from there.
function outbox.on_ending(group, from, ending, extensions)
  local batch = extensions[header.BATCH]
  if #batch > 36 and ending.state ~= 'moved' then
    local row = struct.pack(outbox.REPORT_LAYOUT, outbox.REPORT, batch, from.job:sub(5, 20), outbox.code_of(ending))
    outbox.post(group.partition, batch:sub(37), row)
  end
end

return outbox
