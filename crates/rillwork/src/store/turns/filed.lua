-- The place of jobs that wait for their turn: see turns/books.lua.
local books = require('turns/books')
local commit = require('script/commit')
local header = require('lifecycle/header')
local filed = {}

local function rank_for(group, job)
  return group.partition.has_priorities and header.rank_of(job) or 0
end

-- The job joins the back of its line. The detail has the `millis` and the `sequence` at which it became ready.
function filed.put(_, group, _, job, detail)
  local lines, waiting = require('turns/line/lines'), require('turns/waiting')
  local it, extensions = books.of(group), header.extensions_of(job)
  local line = lines.of(it, lines.name_in(extensions))
  detail.rank, detail.flags = rank_for(group, job), extensions[header.EXPIRES] and waiting.EXPIRES or 0
  waiting.add(it, line, job, header.size_of(job) - header.PREFIX_BYTES, detail)
  lines.review_with_tenant(it, line)
end

function filed.remove(_, group, from)
  local lines, waiting = require('turns/line/lines'), require('turns/waiting')
  local it, job = books.of(group), from.stored
  local line = lines.of(it, lines.name_in(header.extensions_of(job)))
  local queue = require('turns/order/ranks').queue(line, rank_for(group, job))
  waiting.remove(it, line, queue, job:sub(5, 20), waiting.ticket_of(job))
  lines.review_with_tenant(it, line)
end

function filed:location_of(stored)
  local job = header.without(stored, header.TICKET)
  return { row = self, id = header.id_of(job), state = 'waiting', job = job, stored = stored }
end

function filed:locate(group, wanted)
  local it = group.format > 1 and (group.books or { group = group, jobs = {} })
  local stored = it and require('turns/waiting').job_under(it, header.bytes_of(wanted.id))
  return stored and self:location_of(stored) or nil
end

function filed.count(_, group, counts)
  local jobs = group.format > 1 and redis.call('HLEN', group.filed) or 0
  counts.waiting = counts.waiting + jobs
  if jobs > 0 and not counts.is_rough then
    local all = require('turns/tenant/rota').of({ group = group })
    counts.oldest = math.min(counts.oldest, all.waiting > 0 and all.oldest or math.huge)
  end
end

function filed:list(group, cursor, most)
  if group.format == 1 or redis.call('HLEN', group.filed) == 0 then
    return {}
  end
  return require('turns/listing').page(self, group, cursor, most or math.huge)
end

function filed.drop(_, group)
  commit.write('UNLINK', group.filed, group.returned, group.lines, group.chunks)
end

return filed
