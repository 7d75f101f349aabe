-- How many filed jobs could start now. It walks the rota and the rings as turns/handing.lua would, on books that are
-- never saved.
--
-- Those queues hold only tenants and lines that could start a job, so what is paused or busy costs nothing. After
-- `MOST_READ` of them, each remaining one counts as one job.
local clock = require('script/clock')
local fifo = require('turns/order/fifo')
local limits = require('flow/limits')
local lines = require('turns/line/lines')
local rate = require('flow/rate')
local rota = require('turns/tenant/rota')
local server = require('script/server')
local forecast = {}

local MOST_READ, HUGE = 200, math.huge

local function starts_allowed(pace, ready_at)
  return pace and rate.starts_allowed(pace, ready_at or 0) or HUGE
end

local function room_of_line(it, line)
  local by_rate = starts_allowed(line.limit and it.allowed.key_pace, line.ready_at)
  return math.min(line.waiting, (line.limit or HUGE) - line.held, by_rate)
end

local function in_ring(it, ring, rank, enough)
  local jobs = 0
  while jobs < enough do
    local line, next_at = lines.first_in(it, ring, rank)
    if not line then
      break
    end
    jobs, it.skips_left = jobs + room_of_line(it, line), it.skips_left - 1
    fifo.drop(it, ring, next_at)
  end
  return jobs + ring.after - ring.first
end

local function of_tenant(it, tenant)
  local allowed = tenant.allowed
  local room = math.min(tenant.waiting, (allowed.concurrency or HUGE) - tenant.running,
    starts_allowed(allowed.pace, tenant.ready_at))
  if allowed.caps then
    local caps = require('flow/caps')
    room = math.min(room, caps.room(caps.open(allowed.caps, tenant.spent)))
  end
  if not (it.allowed.key_concurrency or it.allowed.key_pace) then
    return room
  end
  local jobs = in_ring(it, tenant, limits.NORMAL, room)
  for rank, ring in ipairs(tenant.ranks or {}) do
    jobs = jobs + in_ring(it, ring, rank, room - jobs)
  end
  return math.min(jobs, room)
end

local function in_queue(it, queue, enough)
  local jobs = 0
  while jobs < enough do
    local tenant, next_at = rota.first_of(it, queue)
    if not tenant then
      break
    end
    jobs = jobs + of_tenant(it, tenant)
    it.skips_left = it.skips_left - 1
    fifo.drop(it, queue, next_at)
  end
  return jobs + queue.after - queue.first
end

-- It may stop counting at `enough`.
function forecast.ready_jobs(group, enough)
  local allowed = limits.of(group)
  local it = {
    group = group, allowed = allowed, lines = {}, tenants = {}, chunks = {}, skips_left = MOST_READ,
    key_limit = allowed.key_concurrency or HUGE,
  }
  -- Timers bring back the tenants and lines whose pause or wait for a rate is over.
  local next_timer = require('turns/upkeep').fire_timers(it)
  local jobs = next_timer > clock.exact() and 0
    or redis.call('ZCOUNT', group.timers, server.as_text(next_timer), server.as_text(clock.exact()))
  local order = rota.of(it)
  jobs = jobs + in_queue(it, order.newcomers, enough - jobs)
  return jobs + in_queue(it, order.ring, enough - jobs)
end

return forecast
