-- Sends listed jobs on their way to another queue, if they are still there.
-- Keys: the partition. Arguments: call token; how long to remember it; the group and the place, as for the listing; the
--   queue's name; 1 if the caller has watched the group's workers stay silent; then for each job: its id; its lane and
--   its entry's id; the base of its new partition; how a handle there starts; and the job itself if its entry has no
--   header, or else an empty string.
-- Reply: {how many have left}.
local entries = require('delivery/entries')
local header = require('lifecycle/header')
local keys = require('queues/keys')
local meta = require('queues/meta')
local moving = require('retiring/moving')
local once = require('script/once')
local places = require('lifecycle/places')
local records = require('lifecycle/records')
local rewound = require('retention/rewound')
local server = require('script/server')
local tombstones = require('lifecycle/tombstones')
local workers = require('lease/workers')
local group, row = meta.open_group(KEYS[1], ARGV[3]), moving.source(tonumber(ARGV[4]))
local partition = group.partition
local first_reply, names = once.recall(partition, ARGV[1]), meta.groups(partition)
if first_reply then
  return first_reply
end

local has_workers = ARGV[6] ~= '1' or workers.count_maybe_alive(group) > 0

-- The job of a first entry as a group would get it.
local function as_read_by(each, from)
  local mark = rewound.mark(each, from.lane)
  return mark and rewound.without_deadline(from.job, from.entry_id, mark) or from.job
end

local function is_alike_and_unread_for_all(from)
  for _, name in ipairs(names) do
    local each = keys.group(partition, name)
    local reader = entries.reader(each, from.lane)
    local is_unread = reader and entries.is_below(reader.last, from.entry_id)
    if not is_unread or tombstones.has(each, from.lane, from.entry_id) or as_read_by(each, from) ~= from.job then
      return false
    end
  end
  return true
end

-- A job stays if it is running, will be taken over or is being cancelled. So does one with steps or signals, which may
-- be too many to carry.
local function must_stay(from)
  local is_at_work = from.worker and (has_workers or require('lifecycle/stopping').has(group, from.id))
  return is_at_work or not header.is_job(from.job)
    or (from.worker or header.has_flag(from.job, header.NOTED)) and records.has_notes(group, from.id)
    or redis.call('EXISTS', keys.workflow(partition, from.id)) == 1
end

local moved = 0
for i = 7, #ARGV, 6 do
  local from = row:locate(group, places.wanted(ARGV[i], ARGV[i + 1], ARGV[i + 2]))
  local letter = from and from.fields and server.as_map(from.fields) or {}
  if from then
    from.job, from.is_held = ARGV[i + 5] ~= '' and ARGV[i + 5] or from.job or letter.job or '', from.worker
  end
  local is_shared = from and row == places.FIRST and is_alike_and_unread_for_all(from)
  local is_own_entry = row == places.FIRST and not is_shared
  -- The first release's workers do not heed a tombstone for one group, and one of them may yet start.
  local is_exposed = is_own_entry and partition.format == 1
  if from and not is_exposed and not must_stay(from) then
    from.job = is_own_entry and as_read_by(group, from) or from.job
    local route = { queue = ARGV[5], base = ARGV[i + 3], handle = ARGV[i + 4] }
    moving.depart(is_shared and keys.group(partition, '') or group, from, route, letter)
    moved = moved + 1
  end
end
return once.answer(partition, ARGV[1], ARGV[2], { moved })
