-- Jobs that have had a turn and are back in their line, as for a retry. They come back in any order, so a sorted set
-- orders them by line, priority, and when they first became ready. Each queue of a line counts its own as `returned`.
local commit = require('script/commit')
local waiting = require('turns/waiting')
local returned = {}

local ID_BYTES = 16

local function shelf(line, tag)
  return struct.pack('>Hc0B', #line.name, line.name, tag)
end

local function member_of(line, queue, id, stamp)
  return shelf(line, queue.tag) .. struct.pack('>I7', stamp) .. id
end

-- The write is only queued, and reads do not see it, so the caller commits before it hands out. Gives the stamp.
function returned.add(it, line, queue, id, stamp)
  commit.gather('ZADD', it.group.returned, '0', member_of(line, queue, id, stamp))
  queue.returned, line.has_extras, it.has_returned = queue.returned + 1, true, true
  return stamp
end

function returned.remove(it, line, queue, id, stamp)
  commit.gather_last('ZREM', it.group.returned, member_of(line, queue, id, stamp))
  queue.returned = queue.returned > 0 and queue.returned - 1 or 0
end

-- Up to `count` members of a line's queue, after this one if any. Each ends with its job's id.
function returned.members(group, line, queue, after, count)
  local from, to = after and '(' .. after or '[' .. shelf(line, queue.tag), '(' .. shelf(line, queue.tag + 1)
  return redis.call('ZRANGE', group.returned, from, to, 'BYLEX', 'LIMIT', 0, count)
end

-- Peeks at a queue's first returned job. Gives its id, the job and its ticket.
function returned.first(it, line, queue)
  while queue.returned > 0 do
    local member = returned.members(it.group, line, queue, queue.passed, 1)[1]
    local job = member and waiting.job_under(it, member:sub(-ID_BYTES))
    if job then
      return member:sub(-ID_BYTES), job, waiting.ticket_of(job)
    elseif member then
      commit.gather_last('ZREM', it.group.returned, member)
    end
    queue.passed, queue.returned = member, member and queue.returned or 0
  end
end

return returned
