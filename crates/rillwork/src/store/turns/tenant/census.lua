-- Counts the jobs of a group's tenants, a page at a time: first from the tenants' records, and then from the entries
-- that are not filed yet. The last page of records notes where each lane was read to, so no job is counted twice.
-- Keys: the partition. Arguments: group; a tenant, or an empty string for all; the cursor, which starts at 0.
-- Reply: {whether the next page is of entries, the next cursor as a list that is empty at the end, {{waiting, running,
--   the age of the oldest or -1, for how long it is paused, its name, its own limits}...}}.
local budget = require('script/budget')
local clock = require('script/clock')
local entries = require('delivery/entries')
local header = require('lifecycle/header')
local keys = require('queues/keys')
local limits = require('flow/limits')
local meta = require('queues/meta')
local tenants = require('turns/tenant/tenants')
local tombstones = require('lifecycle/tombstones')
local group, only, cursor = meta.open_group(KEYS[1], ARGV[1]), ARGV[2], ARGV[3]
local PAGE, rows = 1000, {}

if not group.partition.has_tenants and redis.call('EXISTS', group.tenants) == 0 then
  return { 0, {}, rows }
end

local function age_of(time)
  return math.max(0, clock.now() - time)
end

local function add_record(name, stored)
  local tenant = tenants.read({ allowed = limits.of(group) }, name, stored)
  local paused_for, settings = tenant.paused_until and tenant.paused_until - clock.now() or 0, tenant.settings or ''
  -- A tenant whose record is kept only for its rate is as good as gone.
  if name ~= '' and (tenant.waiting + tenant.running + paused_for > 0 or settings ~= '') then
    local age = tenant.waiting > 0 and age_of(tenant.oldest) or -1
    rows[#rows + 1] = { tenant.waiting, tenant.running, age, paused_for, name, settings }
  end
end

-- Gives the cursor for the entries: a word for each lane, of its number and the id to start after.
local function read_to()
  local words = {}
  for lane = 1, group.partition.has_tenants and group.partition.lanes_in_use or 0 do
    words[lane] = lane .. '/' .. ((entries.reader(group, lane) or {}).last or '0-0')
  end
  return table.concat(words, ' ')
end

local unfiled = {}
local function add_entry(lane, entry)
  local job = header.job_in(entry[2])
  local name = job and header.extensions_of(job)[header.TENANT]
  if name and (only == '' or name == only) and not tombstones.has(group, lane, entry[1]) then
    if not unfiled[name] then
      unfiled[name] = { 0, 0, 0, 0, name, '' }
      rows[#rows + 1] = unfiled[name]
    end
    local row = unfiled[name]
    row[1], row[3] = row[1] + 1, math.max(row[3], age_of((entries.split_id(entry[1]))))
  end
end

if only ~= '' and cursor == '0' then
  add_record(only, redis.call('HGET', group.tenants, only))
  cursor = read_to()
elseif not cursor:find('/') then
  local page = redis.call('HSCAN', group.tenants, cursor, 'COUNT', PAGE)
  for i = 1, #page[2], 2 do
    add_record(page[2][i], page[2][i + 1])
  end
  if page[1] ~= '0' then
    return { 0, { page[1] }, rows }
  end
  cursor = read_to()
end

local room = PAGE
for lane, after, rest in cursor:gmatch('(%d)/(%S+)()') do
  local page, is_whole = entries.range(keys.lane(group, tonumber(lane)), '(' .. after, '+', math.max(1, room))
  for _, entry in ipairs(page) do
    add_entry(tonumber(lane), entry)
  end
  room = budget.is_spent() and 0 or room - #page
  if not is_whole then
    return { 1, { lane .. '/' .. page[#page][1] .. cursor:sub(rest) }, rows }
  end
end
return { 0, {}, rows }
