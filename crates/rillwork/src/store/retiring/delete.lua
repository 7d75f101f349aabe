-- Takes one step in deleting a partition, unless it has workers.
--
--   1. Its unfinished jobs count as cancelled, for the batches and parents that would otherwise wait for ever.
--   2. The caller has their children cancelled. Their compensations then go, though some children may still be running.
--   3. Once the outbox is empty, all keys with fixed names go at once, so that nobody sees half a queue.
--   4. A scan finds the rest. It ends early if a producer has declared the queue again.
--
-- Keys: the partition. Arguments: the cursor, which is `tell PLACE CURSOR`, `close`, `drop` or `scan CURSOR`, and
--   starts as `tell 1`.
-- Reply: {the number of live workers, which must be 0; whether the outbox must be emptied first; the next cursor as a
--   list that is empty at the end}.
local commit = require('script/commit')
local endings = require('lifecycle/endings')
local keys = require('queues/keys')
local meta = require('queues/meta')
local places = require('lifecycle/places')
local workers = require('lease/workers')
local partition, KEYS_PER_SCAN, WORKFLOWS_PER_STEP = meta.open(KEYS[1]), 1000, 100
local names, step, number, within = meta.groups(partition), ARGV[1]:match('^(%a+) ?(%d*) ?(.*)$')

-- Step 1. The cursor's number counts through the places of the primary group, and then of each former one, where
-- workflows may wait too.
local function tell_others()
  local rows, groups = places.in_sweeping_order(), { partition.primary }
  for _, name in ipairs(names) do
    local is_former = name ~= partition.primary and require('queues/handover').is_former(keys.group(partition, name))
    groups[#groups + 1] = is_former and name or nil
  end
  local row, turn, locations, rest = rows[(number - 1) % #rows + 1], math.ceil(number / #rows), {}, nil
  local group = keys.group(partition, row.is_shared and '' or groups[turn] or '')
  if turn == 1 or group.name ~= '' then
    locations, rest = require('workflow/ending').abandon_page(group, row, within ~= '' and within or nil)
  end
  for _, from in ipairs(locations) do
    if turn == 1 or require('queues/handover').group_of_workflow(group, from.id) == group.name then
      endings.catch_up(group, from, function()
        return { state = 'cancelled' }
      end)
    end
  end
  return rest and 'tell ' .. number .. ' ' .. rest or number + 0 < #rows * #groups and 'tell ' .. number + 1 or 'close'
end

local function close_workflows()
  local ids = redis.call('ZRANGE', partition.workflows, 0, WORKFLOWS_PER_STEP - 1)
  for _, id in ipairs(ids) do
    if not require('script/budget').is_spent() then
      local workflow = require('workflow/state').open(partition, id)
      require('workflow/ending').close(workflow)
      commit.gather('ZREM', partition.workflows, id)
    end
  end
  return ids[1] and 'close' or 'drop'
end

local function drop_fixed_keys()
  for _, name in ipairs(names) do
    local group = keys.group(partition, name)
    places.REDO:drop(group)
    commit.write('UNLINK', unpack(keys.all_of(group)))
  end
  for _, name in ipairs(redis.call('ZRANGE', partition.schedules, 0, -1)) do
    commit.write('UNLINK', keys.schedule(partition, name))
  end
  commit.write_last('UNLINK', unpack(keys.all_of_partition(partition)))
  return 'scan 0'
end

local function drop_scanned_keys()
  local page = redis.call('SCAN', number, 'MATCH', KEYS[1] .. '*', 'COUNT', KEYS_PER_SCAN)
  for _, key in ipairs(page[2]) do
    commit.write('UNLINK', key)
  end
  return page[1] ~= '0' and 'scan ' .. page[1] or nil
end

if step == 'scan' and partition.exists then
  return { 0, 0, {} }
end
for _, name in ipairs(names) do
  local alive = workers.count_maybe_alive(keys.group(partition, name))
  if alive > 0 then
    return { alive, 0, {} }
  end
end
if step ~= 'scan' and redis.call('EXISTS', partition.outboxes) == 1 then
  return { 0, 1, { ARGV[1] } }
end
local steps = { tell = tell_others, close = close_workflows, drop = drop_fixed_keys, scan = drop_scanned_keys }
local cursor = steps[step]()
commit.run()
return { 0, 0, { cursor } }
