-- Includes: prelude, shared, header, places, limits, keyed, ending, intake, batch.
-- Takes rows from the head of another partition's outbox, each once however many workers bring it.
-- Keys: the target. Arguments: the source's base; then for each row its id and itself.
-- Reply: {0}.
local delayed, marks, source = delayed_of(KEYS[1]), KEYS[1] .. 'relayed', ARGV[1]
expect_format(KEYS[1])
expect_waitlist(delayed)
expect_type(marks, 'hash')
for i = 3, #ARGV, 2 do
  local kind = ARGV[i]:byte(1)
  if kind > AT and kind ~= BATCH_REPORT then
    fail('FORMAT the outbox has a row of a later release, which waits for a worker of that release')
  end
end
allow_when_full()

local mark = redis.call('HGET', marks, source) or '0-0'
for i = 2, #ARGV, 2 do
  local id, row = ARGV[i], ARGV[i + 1]
  if id_below(mark, id) then
    if row:byte(1) == BATCH_REPORT then
      take_report(delayed, row)
    else
      local mode, time = struct.unpack('>BI8', row)
      add_job(delayed, row:sub(10), mode, time, true)
    end
    redis.call('HSET', marks, source, id)
  end
end
publish(KEYS[1])
return { 0 }
