-- The order in which a group's tenants take their turns.
--
-- The tenant at the front of the ring has as many starts as its weight, and then goes to the back. A round of thousands
-- takes long, so one that had no jobs is a *newcomer*, and gets its first start ahead of the ring. Newcomers get at
-- most every other start while the ring waits.
--
-- A tenant's `listed` is 0, or says in which of the two queues it is and where.
local ages = require('turns/ages')
local commit = require('script/commit')
local fifo = require('turns/fifo')
local rota = {}

local RING, NEWCOMERS, MOST_NEWCOMERS = 6, 7, 16
local LAYOUT = '>I4BI6I4I2c0'

function rota.of(books)
  if books.rota then
    return books.rota
  end
  local stored = books.group.stored_rota
  if stored == nil then
    stored = redis.call('HGET', books.group.state, 'rota')
  end
  local it = { stored = stored, used = 0, was_newcomer = 0, oldest = 0, of_oldest = 0, later = '' }
  if stored then
    local at
    it.used, it.was_newcomer, it.oldest, it.of_oldest, it.later, at = struct.unpack(LAYOUT, stored)
    it.ring, at = fifo.unpack(stored, at, '', RING)
    it.newcomers = fifo.unpack(stored, at, '', NEWCOMERS)
  else
    it.ring, it.newcomers = fifo.new('', RING), fifo.new('', NEWCOMERS)
  end
  books.rota = it
  return it
end

local function drop_first(books, queue, size)
  local it = books.rota
  fifo.drop(books, queue, size)
  if queue == it.ring then
    it.used, it.in_turn = 0, nil
  end
end

-- The first tenant of a queue that can start a job, and the size of its item.
local function first_of(books, queue)
  local tenants = require('turns/tenants')
  while queue.first < queue.after and books.skips_left > 0 do
    local name, size = fifo.first_name(queue)
    local tenant = tenants.of(books, name)
    if tenant.listed == 8 * queue.first + queue.tag then
      if tenants.is_ready(tenant) then
        return tenant, size
      end
      tenant.listed = 0
    end
    drop_first(books, queue, size)
    books.skips_left = books.skips_left - 1
  end
end

local function join(books, queue, tenant)
  tenant.listed = 8 * fifo.push_name(books, queue, tenant.name) + queue.tag
end

function rota.list(books, tenant)
  local it = books.rota or rota.of(books)
  local newcomers = it.newcomers
  join(books, tenant.is_new and newcomers or it.ring, tenant)
  tenant.is_new, books.has_listed = false, true
  if newcomers.after - newcomers.first > MOST_NEWCOMERS then
    local name, size = fifo.first_name(newcomers)
    local earliest = require('turns/tenants').of(books, name)
    if earliest.listed == 8 * newcomers.first + NEWCOMERS then
      join(books, it.ring, earliest)
    end
    fifo.drop(books, newcomers, size)
  end
end

local function next_newcomer(books, it)
  local tenant, size = first_of(books, it.newcomers)
  if tenant then
    fifo.drop(books, it.newcomers, size)
    tenant.listed, it.was_newcomer = 0, 1
  end
  return tenant
end

-- The tenant that gets the next start, if any can. The caller then has it listed again, where it is due.
function rota.next(books)
  local it = books.rota or rota.of(books)
  local ring, newcomers = it.ring, it.newcomers
  local tenant = it.was_newcomer == 0 and newcomers.first < newcomers.after and next_newcomer(books, it)
  if tenant then
    return tenant
  end
  tenant = it.in_turn
  if not (tenant and tenant.listed == 8 * ring.first + RING) then
    tenant, it.size = first_of(books, ring)
    it.in_turn = tenant
  end
  if not tenant then
    return next_newcomer(books, it)
  end
  it.was_newcomer = 0
  if it.used + 1 < tenant.allowed.weight then
    it.used = it.used + 1
  elseif ring.after - ring.first > 1 then
    drop_first(books, ring, it.size)
    tenant.listed = 0
  end
  return tenant
end

-- Whether some tenant may have a job to start.
function rota.has_any(books)
  local it = rota.of(books)
  return first_of(books, it.newcomers) or first_of(books, it.ring) or books.skips_left <= 0
end

function rota.save(books)
  local it, group = books.rota, books.group
  ages.fold(it)
  if it.of_oldest == 0 then
    -- With no jobs filed, whatever is left is outdated.
    if it.stored then
      commit.write('HDEL', group.state, 'rota')
      commit.write_last('UNLINK', group.chunks)
    end
    group.stored_rota = false
    return
  end
  group.stored_rota = struct.pack(LAYOUT, it.used, it.was_newcomer, it.oldest, it.of_oldest, #it.later, it.later)
    .. fifo.pack(it.ring) .. fifo.pack(it.newcomers)
  if group.stored_rota ~= it.stored then
    commit.write('HSET', group.state, 'rota', group.stored_rota)
  end
end

return rota
