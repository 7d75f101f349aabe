-- What only some tenants have: `settings` of their own, a pause, rates that they have used, and priorities. Code that
-- gives a tenant any of the first three must set its `has_extras`.
local books = require('turns/books')
local clock = require('script/clock')
local rate = require('flow/rate')
local tenant_extras = {}

function tenant_extras.set_limits(tenant, settings)
  local usual, own = tenant.usual or tenant.allowed, require('flow/limits').parse(settings)
  local rates = own.pace and own or usual
  tenant.usual, tenant.settings, tenant.has_extras = usual, settings, true
  tenant.allowed = {
    pace = rates.pace, caps = rates.caps, concurrency = own.concurrency or usual.concurrency, weight = own.weight or 1,
  }
  tenant.ready_at = rate.within_reach(rates.pace, tenant.ready_at or 0)
end

function tenant_extras.unpack(tenant, extras)
  local settings, paused_until, ready_at, spent, turn, ranks = unpack(extras)
  tenant.has_extras, tenant.ready_at, tenant.spent, tenant.turn = true, ready_at, spent, turn
  tenant.paused_until = paused_until > clock.now() and paused_until or nil
  tenant.may_have_timer = ready_at + paused_until > 0
  if settings ~= '' then
    tenant_extras.set_limits(tenant, settings)
  end
  tenant.ready_at = rate.within_reach(tenant.allowed.pace, ready_at)
  if ranks then
    require('turns/order/ranks').unpack(tenant, ranks)
  end
end

local function windows_of(tenant)
  tenant.windows = tenant.windows or require('flow/caps').open(tenant.allowed.caps, tenant.spent)
  return tenant.windows
end

-- When the tenant's pause and rates next allow a start, or nil if they do now.
function tenant_extras.held_until(tenant)
  local allowed, time = tenant.allowed, tenant.paused_until
  if allowed.pace and rate.starts_allowed(allowed.pace, tenant.ready_at or 0) == 0 then
    time = math.max(time or 0, rate.next_start(allowed.pace, tenant.ready_at))
  end
  if allowed.caps and require('flow/caps').room(windows_of(tenant)) == 0 then
    time = math.max(time or 0, require('flow/caps').next_start(tenant.windows))
  end
  return time
end

function tenant_extras.count_start(tenant)
  tenant.ready_at, tenant.has_extras = rate.after_starts(tenant.allowed.pace, tenant.ready_at or 0, 1), true
  if tenant.allowed.caps then
    require('flow/caps').spend(windows_of(tenant), 1)
  end
end

-- Gives the extras to store, or nil if none matter. A timer brings the tenant back when its jobs may start, or when it
-- can be forgotten.
function tenant_extras.pack(it, tenant)
  local spent, all_free_at, settings = '', 0, tenant.settings or ''
  if tenant.allowed.caps then
    spent, all_free_at = require('flow/caps').pack(windows_of(tenant))
  end
  local idle_at = math.max(tenant.paused_until or 0, tenant.ready_at or 0, all_free_at)
  idle_at = idle_at > clock.exact() and idle_at
  if idle_at or tenant.may_have_timer then
    -- A call that has only read the tenant has not put it back on the rota.
    local is_overdue = tenant.listed == 0 and require('turns/tenant/tenants').is_ready(tenant)
    local time = tenant.waiting > 0 and tenant_extras.held_until(tenant) or tenant.waiting == 0 and idle_at
      or is_overdue and clock.now()
    books.set_timer(it, 't' .. tenant.name, time)
  end
  local ranks = tenant.ranks and require('turns/order/ranks').pack(tenant) or false
  return (idle_at or ranks or settings ~= '')
    and { settings, tenant.paused_until or 0, idle_at and tenant.ready_at or 0, spent, tenant.turn or 0, ranks }
end

return tenant_extras
