-- Unique keys. A key's lock holds the address of the job that makes others duplicates.
local commit = require('script/commit')
local header = require('lifecycle/header')
local keys = require('queues/keys')
local server = require('script/server')
local unique = { UNTIL_ENDED = 1, FOR_A_TIME = 2, DEBOUNCED = 3 }

-- Gives the lock, the kind of uniqueness and its time, or nil for a job that is not unique.
function unique.lock_of(partition, extensions)
  local value = extensions[header.UNIQUE]
  if value and #value > 9 then
    local kind, millis = struct.unpack('>BI8', value)
    return keys.unique(partition, value:sub(10)), kind, millis
  end
end

-- `address` is a function, since a new entry's id is known only during the commit.
function unique.take(lock, address, millis)
  commit.expect('SET', lock, '')
  commit.step(function()
    if millis then
      redis.call('SET', lock, address(), 'PX', server.as_text(millis))
    else
      redis.call('SET', lock, address())
    end
  end)
end

function unique.on_ending(group, from, _, extensions)
  local lock, kind = unique.lock_of(group.partition, extensions)
  if lock and kind ~= unique.FOR_A_TIME and (redis.call('GET', lock) or ''):sub(1, #from.id) == from.id then
    commit.write('DEL', lock)
  end
end

-- A replay is never refused, so a job that has taken the key meanwhile keeps it.
function unique.on_replay(group, job)
  local extensions = header.extensions_of(job)
  local lock, kind = unique.lock_of(group.partition, extensions)
  if lock and kind == unique.UNTIL_ENDED and group.name == group.partition.primary then
    commit.write('SET', lock, header.address_of(job, extensions, header.origin_in(extensions) or ''), 'NX')
  end
end

return unique
