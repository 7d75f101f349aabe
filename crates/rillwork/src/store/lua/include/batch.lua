-- A batch lives on its callback's partition, under the callback's id.

local FAILURE_BYTES = 17
-- Keeps the callback's header within its limit.
local MOST_NAMED, NAMED_PER_RECORD = 50000, 3000

local function batch_of(base, id)
  local state = base .. 'batch:' .. id
  return { state = state, ended = state .. ':ended', failed = state .. ':failed' }
end

local function delete_batch(batch)
  redis.call('UNLINK', batch.state, batch.ended, batch.failed)
end

local function call_back_if_ended(delayed, batch)
  local total = tonumber(redis.call('HGET', batch.state, 'total'))
  if not total or redis.call('SCARD', batch.ended) < total then
    return
  end
  local job, plan, failures = unpack(redis.call('HMGET', batch.state, 'job', 'plan', 'failures'))
  local records = { extension(BATCH_COUNTS, struct.pack('>I8I8', total, tonumber(failures) or 0)) }
  local named, step = redis.call('GET', batch.failed) or '', NAMED_PER_RECORD * FAILURE_BYTES
  for start = 1, #named, step do
    records[#records + 1] = extension(BATCH_FAILED, named:sub(start, start + step - 1))
  end
  local mode, time = struct.unpack('>BI8', plan)
  add_job(delayed, extended(job, table.concat(records)), mode, time, true)
  delete_batch(batch)
end

-- A report for a batch that is gone is dropped: it was cancelled, or its producer never sealed it.
local function take_report(delayed, row)
  local _, id, member, ending = struct.unpack('>Bc36c16B', row)
  local batch = batch_of(delayed.base, id)
  local unsealed_for = redis.call('PTTL', batch.state)
  if unsealed_for == -2 or redis.call('SADD', batch.ended, member) == 0 then
    return
  end
  if ending ~= BATCH_ENDINGS.done and redis.call('HINCRBY', batch.state, 'failures', 1) <= MOST_NAMED then
    redis.call('APPEND', batch.failed, member .. string.char(ending))
  end
  if unsealed_for >= 0 then
    redis.call('PEXPIRE', batch.ended, unsealed_for)
    redis.call('PEXPIRE', batch.failed, unsealed_for)
  end
  call_back_if_ended(delayed, batch)
end
