-- Gives parents the reports that a probe has found.
-- Keys: the parents' partition. Arguments: for each report the parent's id, the child's id and itself.
-- Reply: {whether the outbox has grown}.
local children = require('workflow/children')
local commit = require('script/commit')
local meta = require('queues/meta')
local partition = meta.open(KEYS[1])

for i = 1, #ARGV, 3 do
  children.take_report(partition, ARGV[i], ARGV[i + 1], ARGV[i + 2])
end
commit.run()
return { partition.has_posted and 1 or 0 }
