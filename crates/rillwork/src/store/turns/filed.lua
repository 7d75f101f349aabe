-- The place of jobs that wait for their turn. One hash has them all by id, and their lines have their order.
--
-- A job that has had a turn and is back, as for a retry, has *returned*. It keeps the *stamp* that says when it first
-- became ready, and a sorted set orders such jobs by that. They count against their key's limit before any other.
local ages = require('turns/ages')
local books = require('turns/books')
local budget = require('script/budget')
local commit = require('script/commit')
local fifo = require('turns/fifo')
local header = require('lifecycle/header')
local lines = require('turns/lines')
local ranks = require('turns/ranks')
local rota = require('turns/rota')
-- A job is stored after its position in its line, since when it is ready, its stamp, and its deadline or 0.
local filed = { PREFIX = '>I6I6I7I6', JOB_AT = 26 }

local PREFIX, JOB_AT, RETURNED, ID_BYTES = filed.PREFIX, filed.JOB_AT, 2 ^ 48 - 1, 16
local sub = string.sub

-- Gives an entry's time, and a stamp that sorts as its id does.
function filed.stamp_of(entry_id)
  local millis, sequence = entry_id:match('^(%d+)-(%d+)$')
  return millis + 0, millis * 1024 + sequence
end

local function shelf(line, queue)
  return struct.pack('>I2c0B', #line.name, line.name, queue.tag)
end

local function member_of(line, queue, stamp, id)
  return shelf(line, queue) .. struct.pack('>I7', stamp) .. id
end

-- For `put` and for filing, which knows the line. The caller reviews that.
function filed.add(it, line, job, rank, since, stamp, deadline, has_returned)
  local id, queue, tenant = sub(job, 5, 20), rank == 0 and line or ranks.queue(line, rank), line.tenant
  local position = has_returned and RETURNED or fifo.push(it, queue, id)
  if has_returned then
    commit.gather('ZADD', it.group.returned, '0', member_of(line, queue, stamp, id))
    queue.returned, it.has_returned = queue.returned + 1, true
  end
  it.jobs[id] = struct.pack(PREFIX, position, since, stamp, deadline) .. job
  line.waiting, tenant.waiting = line.waiting + 1, tenant.waiting + 1
  ages.add(tenant, since)
  ages.add(it.rota or rota.of(it), since)
end

function filed.deadline_in(extensions)
  local deadline = header.number_in(extensions[header.EXPIRES])
  return deadline and math.max(1, math.min(deadline, RETURNED)) or 0
end

local function rank_for(group, job)
  return group.partition.has_priorities and header.rank_of(job) or 0
end

-- The job joins the back of its line. The detail is the id of an entry, for when it became ready.
function filed.put(_, group, _, job, entry_id)
  local it, extensions = books.of(group), header.extensions_of(job)
  local line, since, stamp = lines.of(it, lines.name_in(extensions)), filed.stamp_of(entry_id)
  filed.add(it, line, job, rank_for(group, job), since, stamp, filed.deadline_in(extensions))
  lines.review_with_tenant(it, line)
end

-- For `remove` and for handing out, which knows the line. The caller reviews that.
function filed.take_out(it, line, queue, id, position, since, stamp)
  local tenant = line.tenant
  if position == RETURNED then
    commit.gather_last('ZREM', it.group.returned, member_of(line, queue, stamp, id))
    queue.returned = queue.returned > 0 and queue.returned - 1 or 0
  end
  it.jobs[id] = false
  if line.waiting > 0 and tenant.waiting > 0 then
    line.waiting, tenant.waiting = line.waiting - 1, tenant.waiting - 1
  end
  ages.remove(tenant, since)
  ages.remove(it.rota or rota.of(it), since)
end

function filed.remove(_, group, from)
  local it, job = books.of(group), sub(from.stored, JOB_AT)
  local line = lines.of(it, lines.name_in(header.extensions_of(job)))
  local position, since, stamp = struct.unpack(PREFIX, from.stored)
  filed.take_out(it, line, ranks.queue(line, rank_for(group, job)), sub(job, 5, 20), position, since, stamp)
  lines.review_with_tenant(it, line)
end

local function stored_under(group, id)
  local stored = group.books and group.books.jobs[id]
  if stored == nil then
    stored = redis.call('HGET', group.filed, id)
    budget.left = budget.left - (stored and #stored or 0)
  end
  return stored
end

function filed:location_of(stored)
  local job = sub(stored, JOB_AT)
  return { row = self, id = header.id_of(job), state = 'waiting', job = job, stored = stored }
end

function filed:locate(group, wanted)
  local stored = group.format > 1 and stored_under(group, header.bytes_of(wanted.id))
  return stored and self:location_of(stored) or nil
end

function filed.count(_, group, counts)
  local jobs = group.format > 1 and redis.call('HLEN', group.filed) or 0
  counts.waiting = counts.waiting + jobs
  if jobs > 0 and not counts.is_rough then
    counts.oldest = math.min(counts.oldest, rota.of({ group = group }).oldest)
  end
end

function filed:list(group, cursor)
  return require('turns/listing').page(self, group, cursor)
end

function filed.drop(_, group)
  commit.write('UNLINK', group.filed, group.returned, group.lines, group.chunks)
end

-- Up to `count` members of the returned jobs of a line's queue, after this one if any.
function filed.returned_in(group, line, queue, after, count)
  local start = shelf(line, queue)
  local from, to = after and '(' .. after or '[' .. start, '(' .. sub(start, 1, -2) .. string.char(queue.tag + 1)
  return redis.call('ZRANGE', group.returned, from, to, 'BYLEX', 'LIMIT', 0, count)
end

-- These two give the id and what is stored of a queue's first job of their sort, and leave it there.
local function first_returned(it, line, queue)
  while queue.returned > 0 do
    local member = filed.returned_in(it.group, line, queue, queue.last_returned, 1)[1]
    local stored = member and stored_under(it.group, sub(member, -ID_BYTES))
    if stored then
      return sub(member, -ID_BYTES), stored
    end
    queue.last_returned, queue.returned = member, member and queue.returned or 0
    if member then
      commit.gather_last('ZREM', it.group.returned, member)
    end
  end
end

local function first_fresh(it, queue)
  while queue.first < queue.after and it.skips_left > 0 do
    local id = sub(queue.front, 1, ID_BYTES)
    local stored = stored_under(it.group, id)
    if stored and struct.unpack('>I6', stored) == queue.first then
      return id, stored
    end
    fifo.drop(it, queue, ID_BYTES)
    it.skips_left = it.skips_left - 1
  end
end

local function oldest_of(it, line, queue)
  local oldest = math.huge
  for _, stored in pairs({ select(2, first_returned(it, line, queue)) or nil, (select(2, first_fresh(it, queue))) }) do
    oldest = math.min(oldest, (struct.unpack('>I6', stored, 7)))
  end
  return oldest
end

-- Since when the line's oldest job that is next for its priority has waited.
function filed.oldest_in(it, line)
  local oldest = math.huge
  for rank = 0, 2 do
    oldest = math.min(oldest, oldest_of(it, line, ranks.queue(line, rank)))
  end
  return oldest
end

local function queue_in_turn(it, line, is_reserved)
  local ready = {}
  for rank = 0, 2 do
    local queue = ranks.queue(line, rank)
    ready[rank] = queue.returned > 0 or (not is_reserved and queue.first < queue.after)
  end
  return ranks.queue(line, ranks.pick(it, line, ready, function(rank)
    return oldest_of(it, line, ranks.queue(line, rank))
  end) or 0)
end

-- The job that a line starts next: its id, what is stored, and its queue. The caller takes it out. Gives nil if what
-- was next is outdated.
--
-- Returned jobs and others take turns, so that neither starve, unless the returned ones need all that the limit allows.
function filed.next(it, line)
  local queue, returned, has_ranks = line, line.returned, line[1] or line[2]
  if has_ranks then
    returned = returned + ranks.queue(line, 1).returned + ranks.queue(line, 2).returned
  end
  local is_reserved = returned > 0 and line.held + returned >= (line.limit or math.huge)
  queue = has_ranks and queue_in_turn(it, line, is_reserved) or queue
  if queue.returned > 0 then
    line.side = 1 - (line.side or 0)
    if is_reserved or line.side == 1 or queue.first == queue.after then
      local id, stored = first_returned(it, line, queue)
      return id, stored, queue
    end
  end
  local id, stored = first_fresh(it, queue)
  if id then
    fifo.drop(it, queue, ID_BYTES)
  elseif returned == 0 and not ranks.best(line) then
    -- Somebody has deleted its jobs.
    line.tenant.waiting, line.waiting = math.max(0, line.tenant.waiting - line.waiting), 0
  end
  return id, stored, queue
end

return filed
