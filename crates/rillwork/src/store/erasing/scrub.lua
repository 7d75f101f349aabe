-- Deletes the next entries of a redo lane that will not run: those that the group has finished, and those with a
-- tombstone. They are earlier copies of jobs, which nothing can find by id, and which only a worker's trim would free.
-- Keys: the partition. Arguments: group; lane; maybe a cursor.
-- Reply: {0, the next cursor as a list that is empty at the end}.
local deleting = require('erasing/deleting')
local entries = require('delivery/entries')
local keys = require('queues/keys')
local meta = require('queues/meta')
local tombstones = require('lifecycle/tombstones')
local group, lane, MOST_READ = meta.open_group(KEYS[1], ARGV[1]), tonumber(ARGV[2]), 250
local stream, reader = keys.lane(group, lane), entries.reader(group, lane)
if not reader then
  return { 0, {} }
end

-- The end is fixed at the start, or a busy group would keep this going.
local after, last = (ARGV[3] or ''):match('^(%S+) (%S+)$')
last = last or tombstones.last_beyond(group, lane, reader.last)
local page, is_whole = entries.range(stream, after and '(' .. after or '-', last, MOST_READ)
for _, entry in ipairs(page) do
  local entry_id = entry[1]
  local is_finished = not entries.is_below(reader.last, entry_id) and not entries.pending_row(group, lane, entry_id)
  if is_finished or tombstones.has(group, lane, entry_id) then
    deleting.delete(group, lane, entry_id)
  end
end
require('script/commit').run()
return { 0, { not is_whole and page[#page][1] .. ' ' .. last or nil } }
