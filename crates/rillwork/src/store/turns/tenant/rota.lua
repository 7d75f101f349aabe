-- The order in which a group's tenants take their turns. It also counts the group's filed jobs, for their ages.
--
-- The tenant at the front of the ring has as many starts as its weight, and then goes to the back. A round of thousands
-- of tenants takes long, so a tenant that had no jobs is a *newcomer*, and gets its first start ahead of the ring.
-- Newcomers get at most every other start while the ring waits.
--
-- A tenant's `listed` is 0, or says in which of the two queues it is and where.
local commit = require('script/commit')
local fifo = require('turns/order/fifo')
local rota = {}

local RING, NEWCOMERS, MOST_NEWCOMERS = 6, 7, 16

local function queue_of(tag, first, after, front, back)
  return { name = '', tag = tag, first = first or 0, after = after or 0, front = front or '', back = back or '' }
end

local function rota_of(stored, waiting, oldest, spans, used, was_newcomer, first, after, front, back, ...)
  return {
    stored = stored, waiting = waiting or 0, oldest = oldest or 0, spans = spans or false, used = used or 0,
    was_newcomer = was_newcomer or false, ring = queue_of(RING, first, after, front, back),
    newcomers = queue_of(NEWCOMERS, ...), in_turn = nil, next_at = nil,
  }
end

function rota.of(books)
  if not books.rota then
    local stored = books.group.stored_rota
    if stored == nil then
      stored = redis.call('HGET', books.group.state, 'rota')
    end
    books.rota = stored and rota_of(stored, cmsgpack.unpack(stored)) or rota_of(false)
  end
  return books.rota
end

local function drop_first(books, queue, next_at)
  fifo.drop(books, queue, next_at)
  if queue.tag == RING then
    local it = books.rota
    it.used, it.in_turn = 0, nil
  end
end

-- The first tenant of a queue that can start a job, and where the next item starts.
function rota.first_of(books, queue)
  local tenants = require('turns/tenant/tenants')
  while queue.first < queue.after and books.skips_left > 0 do
    local name, next_at = fifo.first_name(queue)
    local tenant = tenants.of(books, name)
    if tenant.listed == 8 * queue.first + queue.tag then
      if tenants.is_ready(tenant) then
        return tenant, next_at
      end
      tenant.listed = 0
    end
    drop_first(books, queue, next_at)
    books.skips_left = books.skips_left - 1
  end
end

function rota.list(books, tenant)
  local it = books.rota or rota.of(books)
  local ring, newcomers = it.ring, it.newcomers
  books.has_listed = true
  if not tenant.is_new then
    tenant.listed = 8 * fifo.push_name(books, ring, tenant.name) + RING
    return
  end
  tenant.listed, tenant.is_new = 8 * fifo.push_name(books, newcomers, tenant.name) + NEWCOMERS, false
  if newcomers.after - newcomers.first > MOST_NEWCOMERS then
    local name, next_at = fifo.first_name(newcomers)
    local earliest = require('turns/tenant/tenants').of(books, name)
    if earliest.listed == 8 * newcomers.first + NEWCOMERS then
      earliest.listed = 8 * fifo.push_name(books, ring, name) + RING
    end
    fifo.drop(books, newcomers, next_at)
  end
end

local function next_newcomer(books, it)
  local tenant, next_at = rota.first_of(books, it.newcomers)
  if tenant then
    fifo.drop(books, it.newcomers, next_at)
    tenant.listed, it.was_newcomer = 0, true
  end
  return tenant
end

-- The tenant whose turn it is, if any can start a job, and how many starts it may have now. The caller then reports the
-- actual starts to `note_starts`.
function rota.next(books)
  local it = books.rota or rota.of(books)
  local ring, newcomers = it.ring, it.newcomers
  local has_newcomers = newcomers.first < newcomers.after
  local tenant = has_newcomers and not it.was_newcomer and next_newcomer(books, it)
  if tenant then
    return tenant, 1
  end
  tenant, it.next_at = rota.first_of(books, ring)
  if not tenant then
    return next_newcomer(books, it), 1
  end
  it.was_newcomer, it.in_turn = false, tenant
  if has_newcomers then
    return tenant, 1
  end
  return tenant, ring.after - ring.first > 1 and math.max(1, tenant.allowed.weight - it.used) or math.huge
end

-- Moves on from a tenant that has used up its weight. The caller then reviews the tenant, which puts it at the back.
function rota.note_starts(books, tenant, starts)
  local it = books.rota
  if it.in_turn ~= tenant then
    return
  end
  local ring, weight = it.ring, tenant.allowed.weight
  it.in_turn = nil
  if it.used + starts < weight then
    it.used = it.used + starts
  elseif ring.after - ring.first > 1 then
    drop_first(books, ring, it.next_at)
    tenant.listed = 0
  end
end

-- Whether some tenant may have a job to start.
function rota.has_any(books)
  local it = rota.of(books)
  return rota.first_of(books, it.newcomers) or rota.first_of(books, it.ring) or books.skips_left <= 0
end

function rota.save(books)
  local it, group = books.rota, books.group
  local ring, newcomers = it.ring, it.newcomers
  -- With no jobs filed, whatever is left is outdated.
  group.stored_rota = it.waiting > 0 and cmsgpack.pack(it.waiting, it.oldest, it.spans, it.used, it.was_newcomer,
    ring.first, ring.after, ring.front, ring.back, newcomers.first, newcomers.after, newcomers.front, newcomers.back)
  if group.stored_rota == it.stored then
    return
  elseif group.stored_rota then
    commit.write('HSET', group.state, 'rota', group.stored_rota)
  else
    commit.write('HDEL', group.state, 'rota')
    commit.write_last('UNLINK', group.chunks)
  end
end

return rota
