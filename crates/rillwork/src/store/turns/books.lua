-- Tenants and keys take turns, by a weighted round robin. Two things happen to a job, and neither waits for the other:
--
--   It is *filed* as it arrives, whether or not a slot is free. It leaves its stream, and joins the *line* of its
--   tenant and key. Jobs with no key share a line, and jobs with no tenant share the tenant with the empty name.
--   It is *handed out* when its turn comes, as a new entry of the redo stream that is pending for the worker.
--
-- Who is next follows from three levels of queues, which hold only those that could start a job:
--
--   the rota            acme, zeta         the group's tenants, each for as many starts as its weight
--   a tenant's ring     door, till         its lines, each for one start
--   a line              job 1, job 2
--
-- So no call walks over what is paused, busy or waiting for a rate. The end of a job or a timer brings those back.
--
-- This module has a group's *books*: the parts of that state which one script call has read. They are changed in
-- memory, and saved before the commit. Most modules here take the books as `it`. To *review* a line or a tenant is to
-- put it in its queue or take it out, according to whether it can start a job.
local commit = require('script/commit')
-- `STARTED` is the layout of a record of turns/started.lua.
local books = { STARTED = '>BBc0I7Hc0' }

-- How many outdated items one call may drop from the queues: see turns/order/fifo.lua.
local MOST_SKIPS = 1000

-- `jobs`, `started` and `chunks` have what is to be written to those hashes, and false for what is to be deleted.
function books.of(group)
  if not group.books then
    local allowed = require('flow/limits').of(group)
    local it = {
      group = group, allowed = allowed, lines = {}, tenants = {}, jobs = {}, started = {},
      chunks = {}, rota = nil, first_timer = math.huge, has_listed = false, has_returned = false,
      skips_left = MOST_SKIPS, key_limit = allowed.key_concurrency or math.huge,
    }
    group.books = it
    commit.before(function()
      books.save(it)
    end)
  end
  return group.books
end

local function changes_in(changes)
  local pairs_to_set, size, gone = {}, 0, {}
  for field, value in pairs(changes) do
    if value then
      pairs_to_set[size + 1], pairs_to_set[size + 2], size = field, value, size + 2
    else
      gone[#gone + 1] = field
    end
  end
  return pairs_to_set, gone
end

local function save_hash(key, pairs_to_set, gone)
  commit.write_each('HSET', key, pairs_to_set)
  commit.write_each_last('HDEL', key, gone)
end

-- Sets when admission is next to look at a line or a tenant. With no `time`, clears that timer.
function books.set_timer(it, member, time)
  if time then
    commit.gather('ZADD', it.group.timers, require('script/server').as_text(time), member)
    it.first_timer = math.min(it.first_timer, time)
  else
    commit.gather_last('ZREM', it.group.timers, member)
  end
end

function books.save(it)
  local group = it.group
  if group.books ~= it then
    return
  end
  save_hash(group.filed, changes_in(it.jobs))
  save_hash(group.started, changes_in(it.started))
  if next(it.tenants) then
    save_hash(group.lines, require('turns/line/lines').changes(it))
    save_hash(group.tenants, require('turns/tenant/tenants').changes(it))
  end
  save_hash(group.chunks, changes_in(it.chunks))
  if it.rota then
    require('turns/tenant/rota').save(it)
  end
  if it.has_listed then
    require('delivery/hints').on_ready(group.partition, group.name, { it })
  end
  group.books = nil
end

return books
