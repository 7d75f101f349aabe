-- Putting a job in its line, and taking it out. One hash has all such jobs by id, and their lines have their order.
--
-- A job that has had a turn and is back, as for a retry, has *returned*: see turns/line/returned.lua. Others are
-- *fresh*. A *stamp* is a number that sorts as the id of an entry does.
--
-- A filed job has a *ticket* as the first record of its header, which stays there when it is handed out. The ticket has
-- three values. The *flags* say whether the job has returned and whether it has a deadline. The *place* is its position
-- in its line, or if it has returned the stamp of its first entry. The last is the stamp of the entry that it was filed
-- from.
local ages = require('turns/order/ages')
local budget = require('script/budget')
local fifo = require('turns/order/fifo')
local rota = require('turns/tenant/rota')
local waiting = { TICKET = 23, RETURNED = 1, EXPIRES = 2, PER_MILLI = 1024 }

local RETURNED, PER_MILLI, ID_BYTES = waiting.RETURNED, waiting.PER_MILLI, 16
local TICKET, TICKET_AT = '>BI7I7', 32
-- A header up to its extensions, with a ticket; and with the job's origin too.
local WITH_TICKET, WITH_ORIGIN = '>c25I3BHBI7I7', '>c25I3BHBI7I7BHI8I8'
local sub, pack, unpack_bytes = string.sub, struct.pack, struct.unpack

-- Gives the flags, the position or the first stamp, and the stamp.
function waiting.ticket_of(job)
  return unpack_bytes(TICKET, job, TICKET_AT)
end

-- `size` is that of the job's extensions. The `arrival` has the `millis` and the `sequence` of its entry; whether the
-- job's handle names that entry, as `is_origin`; its `rank`; the ticket's `flags`; and if it has returned, its
-- `first_stamp`. The caller reviews the line.
function waiting.add(it, line, job, size, arrival)
  local id, millis, sequence, flags = sub(job, 5, 20), arrival.millis, arrival.sequence, arrival.flags
  local queue = arrival.rank == 0 and line or require('turns/order/ranks').queue(line, arrival.rank)
  local place = flags % 2 == RETURNED and require('turns/line/returned').add(it, line, queue, id, arrival.first_stamp)
    or fifo.push(it, queue, id)
  local stamp = millis * PER_MILLI + sequence
  it.jobs[id] = (arrival.is_origin and pack(WITH_ORIGIN, job, size + 37, 23, 15, flags, place, stamp, 15, 16, millis,
    sequence) or pack(WITH_TICKET, job, size + 18, 23, 15, flags, place, stamp)) .. sub(job, 29)
  local tenant, all = line.tenant, it.rota or rota.of(it)
  ages.add(tenant, millis)
  ages.add(all, millis)
  line.waiting, tenant.waiting, all.waiting = line.waiting + 1, tenant.waiting + 1, all.waiting + 1
end

local function count_out(owner, stamp)
  if owner.spans then
    ages.remove(owner, stamp / PER_MILLI)
  end
  owner.waiting = owner.waiting > 0 and owner.waiting - 1 or 0
end

-- `flags`, `place` and `stamp` are the job's ticket. The caller reviews the line.
function waiting.remove(it, line, queue, id, flags, place, stamp)
  if flags % 2 == RETURNED then
    require('turns/line/returned').remove(it, line, queue, id, place)
  end
  it.jobs[id], line.waiting = false, line.waiting > 0 and line.waiting - 1 or 0
  count_out(line.tenant, stamp)
  count_out(it.rota or rota.of(it), stamp)
end

function waiting.job_under(it, id)
  local job = it.jobs[id]
  if job == nil then
    job = redis.call('HGET', it.group.filed, id)
    budget.left = budget.left - (job and #job or 0)
  end
  return job
end

-- Peeks at a queue's first fresh job. Gives its id, the job and its ticket.
function waiting.first_fresh(it, queue)
  while queue.first < queue.after and it.skips_left > 0 do
    local id = sub(queue.front, 1, ID_BYTES)
    local job = waiting.job_under(it, id)
    if job then
      local flags, position, stamp = unpack_bytes(TICKET, job, TICKET_AT)
      if position == queue.first and flags % 2 ~= RETURNED then
        return id, job, flags, position, stamp
      end
    end
    fifo.drop(it, queue, ID_BYTES + 1)
    it.skips_left = it.skips_left - 1
  end
end

-- Corrects the counts for a line whose jobs somebody has deleted.
function waiting.forget(it, line)
  local tenant, all = line.tenant, rota.of(it)
  tenant.waiting, all.waiting = math.max(0, tenant.waiting - line.waiting), math.max(0, all.waiting - line.waiting)
  tenant.spans, line.waiting = tenant.waiting > 0 and tenant.spans, 0
end

return waiting
