-- What a group knows of each tenant: how many jobs it has `waiting` and `running`, their ages, and its ring of lines. A
-- tenant that `has_extras` has more: see tenant_extras.lua. The record exists only while any of that matters.
local rota = require('turns/tenant/rota')
local tenants = {}

local TAG, HUGE, LAYOUT = 3, math.huge, '>I4I4I6I6I6I6Hc0Hc0'
-- The limits for each tenant do not apply to jobs that have none.
local UNLIMITED = { weight = 1 }

function tenants.read(it, name, stored)
  local waiting, running, listed, oldest, first, after, front, back, extras_at = 0, 0, 0, 0, 0, 0, '', '', nil
  if stored then
    waiting, running, listed, oldest, first, after, front, back, extras_at = struct.unpack(LAYOUT, stored)
  end
  local tenant = {
    name = name, tag = TAG, stored = stored, waiting = waiting, running = running, listed = listed, oldest = oldest,
    spans = false, first = first, after = after, front = front, back = back, returned = 0,
    allowed = name ~= '' and it.allowed.for_tenants or UNLIMITED, is_new = waiting + running == 0,
  }
  if stored and extras_at <= #stored then
    local spans, extras = cmsgpack.unpack(stored:sub(extras_at))
    tenant.spans = spans
    if extras then
      require('turns/tenant/tenant_extras').unpack(tenant, extras)
    end
  end
  return tenant
end

function tenants.of(it, name)
  local tenant = it.tenants[name]
  if not tenant then
    tenant = tenants.read(it, name, redis.call('HGET', it.group.tenants, name))
    it.tenants[name] = tenant
  end
  return tenant
end

function tenants.is_ready(tenant)
  return tenant.waiting > 0 and tenant.running < (tenant.allowed.concurrency or HUGE)
    and (tenant.first < tenant.after or tenant.ranks and require('turns/order/ranks').best(tenant))
    and not (tenant.has_extras and require('turns/tenant/tenant_extras').held_until(tenant))
end

-- Call after any change, so that the tenant is on the rota exactly if it can start a job.
function tenants.review(it, tenant)
  if not tenants.is_ready(tenant) then
    tenant.listed = 0
  elseif tenant.listed == 0 then
    rota.list(it, tenant)
  end
end

-- Gives the changed tenants as pairs of name and record for HSET, and the names of the tenants to delete.
function tenants.changes(it)
  local changed, size, gone = {}, 0, {}
  for name, tenant in pairs(it.tenants) do
    local waiting, running = tenant.waiting, tenant.running
    if waiting == 0 and (tenant.first < tenant.after or tenant.ranks) then
      require('turns/order/ranks').clear(it, tenant)
    end
    local extras = (tenant.has_extras or tenant.ranks)
      and require('turns/tenant/tenant_extras').pack(it, tenant) or false
    if waiting + running > 0 or extras then
      local front, back = tenant.front, tenant.back
      local record = struct.pack(LAYOUT, waiting, running, tenant.listed, tenant.oldest, tenant.first, tenant.after,
        #front, front, #back, back)
      record = (extras or tenant.spans) and record .. cmsgpack.pack(tenant.spans, extras) or record
      if record ~= tenant.stored then
        changed[size + 1], changed[size + 2], size = name, record, size + 2
      end
    elseif tenant.stored then
      gone[#gone + 1] = name
    end
  end
  return changed, gone
end

return tenants
