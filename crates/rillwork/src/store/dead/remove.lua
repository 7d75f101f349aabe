-- Purges or replays dead letters that are still there.
-- Keys: the partition. Arguments: call token; how long to remember it; group; then for each letter: entry id, job id,
--   and the job to put on the group's redo stream, which is empty for a purge.
-- Reply: {how many were there}.
local commit = require('script/commit')
local entries = require('delivery/entries')
local keys = require('queues/keys')
local letters = require('dead/letters')
local meta = require('queues/meta')
local once = require('script/once')
local places = require('lifecycle/places')
local transition = require('lifecycle/transition')
local unique = require('enqueue/unique')
local group = meta.open_group(KEYS[1], ARGV[3])
local first_reply = once.recall(group.partition, ARGV[1])
if first_reply then
  return first_reply
end

local removed = 0
for i = 4, #ARGV, 3 do
  local from, job = { row = letters, entry_id = ARGV[i], id = ARGV[i + 1] }, ARGV[i + 2]
  -- A letter that the index names is there, which spares loading it again.
  local indexed = letters:locate(group, { id = from.id, lightly = true })
  if (indexed and indexed.entry_id == from.entry_id) or entries.fields_at(group.dead, from.entry_id) then
    if job == '' then
      transition.discard(group, from)
      commit.write('UNLINK', keys.record(group, from.id))
    else
      transition.move(group, from, places.REDO, from.id, job)
      commit.write('HDEL', keys.record(group, from.id), 'state', 'reason', 'error')
      unique.on_replay(group, job)
    end
    removed = removed + 1
  end
end
return once.answer(group.partition, ARGV[1], ARGV[2], { removed })
