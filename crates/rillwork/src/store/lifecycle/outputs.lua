-- Looks for the outputs of tracked jobs in their records. It costs a fraction of lifecycle/status.lua, which searches
-- every place, but cannot tell a job that has not ended from one that never existed or whose record is gone.
-- Nor does it notice a job that is running again since its record was written.
-- Keys: the partition. Arguments: the group, or an empty string for the primary one; then the jobs' ids.
-- Reply: {whether the group is known, an item for each of the first jobs}. An item is the job's output, 0 if it has no
--   record of an end, or 1 if it may have ended in another way.
local budget = require('script/budget')
local keys = require('queues/keys')
local meta = require('queues/meta')
local partition = meta.open(KEYS[1])
local group = keys.group(partition, ARGV[1] == '' and partition.primary or ARGV[1])
if not partition.exists or (partition.primary ~= '' and meta.registered_at(group) == 0) then
  return { 0, {} }
end

local own, shared = keys.record(group, ''), keys.record(keys.group(partition, ''), '')
local call, items, shared_records = redis.call, {}, {}
for i = 2, #ARGV do
  local state, output = unpack(call('HMGET', own .. ARGV[i], 'state', 'output'))
  if state == 'done' then
    items[i - 1] = output or ''
    budget.spend(#items[i - 1])
    if budget.is_spent() then
      break
    end
  elseif state then
    items[i - 1] = 1
  else
    items[i - 1], shared_records[#shared_records + 1] = 0, shared .. ARGV[i]
  end
end

-- A job that is cancelled or moved for all groups has a shared record. Few have one, so one EXISTS asks for all.
if shared_records[1] and call('EXISTS', unpack(shared_records)) > 0 then
  for i, item in ipairs(items) do
    items[i] = item == 0 and call('EXISTS', shared .. ARGV[i + 1]) or item
  end
end
return { 1, items }
