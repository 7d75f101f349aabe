-- What a group knows of each tenant: how many jobs it has `waiting` and `running`, their ages, its rates, its pause,
-- its own `settings`, and its ring of lines. The record exists only while one of those matters.
local ages = require('turns/ages')
local books = require('turns/books')
local caps = require('flow/caps')
local clock = require('script/clock')
local ranks = require('turns/ranks')
local rate = require('flow/rate')
local rota = require('turns/rota')
local tenants = {}

local TAG, HUGE = 3, math.huge
-- What every tenant has, and then what few do.
local LAYOUT, RARE = '>I4I4I6I6I4I6I6I2c0I2c0', '>BdI6I2c0I2c0I2c0'
-- Jobs with no tenant have no limits of one.
local UNLIMITED = { weight = 1 }

local function allowed_for(it, name, settings)
  local usual = name ~= '' and it.allowed.for_tenants or UNLIMITED
  if settings == '' then
    return usual
  end
  local own = require('flow/limits').parse(settings)
  local rates = own.pace and own or usual
  return {
    pace = rates.pace, caps = rates.caps, concurrency = own.concurrency or usual.concurrency, weight = own.weight or 1,
  }
end

local function read_rare(it, tenant, stored, at)
  local ready_at, paused_until, spent
  tenant.turn, ready_at, paused_until, spent, tenant.settings, tenant.later, at = struct.unpack(RARE, stored, at)
  if at <= #stored then
    ranks.unpack(tenant, stored, at)
  end
  tenant.allowed = allowed_for(it, tenant.name, tenant.settings)
  tenant.ready_at, tenant.spent = rate.within_reach(tenant.allowed.pace, ready_at), spent
  tenant.paused_until = paused_until > clock.now() and paused_until or nil
  tenant.may_have_timer = ready_at + paused_until > 0
end

function tenants.read(it, name, stored)
  local waiting, running, listed, oldest, of_oldest, first, after, front, back, at = 0, 0, 0, 0, 0, 0, 0, '', '', 1
  if stored then
    waiting, running, listed, oldest, of_oldest, first, after, front, back, at = struct.unpack(LAYOUT, stored)
  end
  local tenant = {
    name = name, tag = TAG, stored = stored, waiting = waiting, running = running, listed = listed, oldest = oldest,
    of_oldest = of_oldest, later = '', first = first, after = after, front = front, back = back, returned = 0,
    allowed = name ~= '' and it.allowed.for_tenants or UNLIMITED, is_new = waiting + running == 0,
  }
  if stored and at <= #stored then
    read_rare(it, tenant, stored, at)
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

local function windows_of(tenant)
  tenant.windows = tenant.windows or caps.open(tenant.allowed.caps, tenant.spent)
  return tenant.windows
end

-- When its pause and its rates next allow a start, or nil if they do now.
local function held_until(tenant)
  local allowed, time = tenant.allowed, tenant.paused_until
  if allowed.pace and rate.starts_allowed(allowed.pace, tenant.ready_at or 0) == 0 then
    time = math.max(time or 0, rate.next_start(allowed.pace, tenant.ready_at))
  end
  if allowed.caps and caps.room(windows_of(tenant)) == 0 then
    time = math.max(time or 0, caps.next_start(tenant.windows))
  end
  return time
end

function tenants.is_ready(tenant)
  local allowed = tenant.allowed
  return tenant.waiting > 0 and (tenant.first < tenant.after or (tenant[1] or tenant[2]) and ranks.best(tenant))
    and tenant.running < (allowed.concurrency or HUGE)
    and not ((allowed.pace or tenant.paused_until) and held_until(tenant))
end

-- After any change: it is on the rota exactly if it can start a job.
function tenants.review(it, tenant)
  if not tenants.is_ready(tenant) then
    tenant.listed = 0
  elseif tenant.listed == 0 then
    rota.list(it, tenant)
  end
end

function tenants.count_start(tenant)
  tenant.ready_at = rate.after_starts(tenant.allowed.pace, tenant.ready_at or 0, 1)
  if tenant.allowed.caps then
    caps.spend(windows_of(tenant), 1)
  end
end

function tenants.change_settings(it, tenant, settings)
  tenant.settings, tenant.allowed = settings, allowed_for(it, tenant.name, settings)
  tenant.ready_at = rate.within_reach(tenant.allowed.pace, tenant.ready_at or 0)
end

-- The rare part of the record, which may be empty, and when its pause and its rates will no longer matter.
local function pack_rare(tenant)
  local spent, idle_at = '', math.max(tenant.paused_until or 0, tenant.ready_at or 0)
  if tenant.allowed.caps then
    local all_free_at
    spent, all_free_at = caps.pack(windows_of(tenant))
    idle_at = math.max(idle_at, all_free_at)
  end
  local settings, later = tenant.settings or '', tenant.later
  local has_ranks = tenant[1] or tenant[2]
  idle_at = idle_at > 0 and idle_at > clock.exact() and idle_at
  if not (idle_at or has_ranks or settings ~= '' or later ~= '') then
    return '', nil
  end
  return struct.pack(RARE, tenant.turn or 0, tenant.ready_at or 0, tenant.paused_until or 0, #spent, spent, #settings,
    settings, #later, later) .. (has_ranks and ranks.pack(tenant) or ''), idle_at
end

local function pack(it, tenant)
  if tenant.waiting == 0 and (tenant.first < tenant.after or tenant[1] or tenant[2]) then
    ranks.clear(it, tenant)
  end
  if tenant.spans then
    ages.fold(tenant)
  end
  local rare, idle_at = '', nil
  if tenant.ready_at or tenant.paused_until or tenant.settings or tenant[1] or tenant[2] or tenant.later ~= '' then
    rare, idle_at = pack_rare(tenant)
  end
  local is_idle = tenant.waiting + tenant.running == 0
  if idle_at or tenant.may_have_timer then
    books.set_timer(it, 't' .. tenant.name, is_idle and idle_at or tenant.waiting > 0 and held_until(tenant))
  end
  local front, back = tenant.front, tenant.back
  return not (is_idle and rare == '')
    and struct.pack(LAYOUT, tenant.waiting, tenant.running, tenant.listed, tenant.oldest, tenant.of_oldest,
      tenant.first, tenant.after, #front, front, #back, back) .. rare
end

-- The records that differ from what is stored.
function tenants.changes(it)
  local changes = {}
  for name, tenant in pairs(it.tenants) do
    local packed = pack(it, tenant)
    if packed ~= tenant.stored then
      changes[name] = packed
    end
  end
  return changes
end

return tenants
