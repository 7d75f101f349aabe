-- Lists every copy of a job in a queue, in one step and with none of the library's code.
-- Arguments: the queue's base; then its groups.
-- Reply: {{place, group, job id, detail}...}.
local base, rows = ARGV[1], {}
local PRIORITIES = { '', ':high', ':low' }

local function add(place, group, id, detail)
  rows[#rows + 1] = { place, group, id, detail or '' }
end

local function id_at(bytes, position)
  return string.format('%08x-%04x-%04x-%04x-%04x%08x', struct.unpack('>I4I2I2I2I2I4', bytes, position))
end

local function id_in(entry)
  return id_at(entry[2][2], 5)
end

local function padded(entry_id)
  return string.format('%015.0f-%015.0f', entry_id:match('(%d+)-(%d+)'))
end

local function last_read(stream, group)
  for _, info in ipairs(redis.pcall('XINFO', 'GROUPS', stream)) do
    if info[2] == group then
      return padded(info[8])
    end
  end
end

local function add_stream(stream, group, place, own_tombstones)
  local last = last_read(stream, group)
  for _, entry in ipairs(redis.call('XRANGE', stream, '-', '+')) do
    local position = padded(entry[1])
    local pending = last and redis.call('XPENDING', stream, group, entry[1], entry[1], 1)[1]
    local is_cancelled = redis.call('ZSCORE', stream .. ':cancelled', position)
      or own_tombstones and redis.call('ZSCORE', own_tombstones, position)
    if pending then
      add('pending', group, id_in(entry), table.concat({ pending[2], stream, entry[1] }, ' '))
    elseif position > (last or '') and not is_cancelled then
      add(place, group, id_in(entry))
    end
  end
end

-- An id without its body, or a body without its id, is no place for a job.
local function add_list(ids, bodies, place, group)
  for _, id in ipairs(redis.call('ZRANGE', ids, 0, -1)) do
    if redis.call('HEXISTS', bodies, id) == 1 then
      add(place, group, id)
    end
  end
end

for _, priority in ipairs(PRIORITIES) do
  for _, entry in ipairs(redis.call('XRANGE', base .. 'stream' .. priority, '-', '+')) do
    add('kept', '', id_in(entry), entry[1]:match('%d+'))
  end
end

for i = 2, #ARGV do
  local group, own = ARGV[i], base .. 'group:' .. ARGV[i] .. ':'
  for _, priority in ipairs(PRIORITIES) do
    add_stream(base .. 'stream' .. priority, group, 'unread', own .. 'stream' .. priority .. ':cancelled')
    add_stream(own .. 'redo' .. priority, group, 'redo')
  end
  add_list(base .. 'delayed', base .. 'delayed:jobs', 'delayed', group)
  add_list(own .. 'retry', own .. 'retry:jobs', 'retry', group)
  add_list(own .. 'suspended', own .. 'suspended:jobs', 'suspended', group)
  add_list(own .. 'parked:since', own .. 'parked:jobs', 'parked', group)
  for _, letter in ipairs(redis.call('XRANGE', own .. 'dead', '-', '+')) do
    add('dead', group, letter[2][2])
  end
  for _, id in ipairs(redis.call('HKEYS', own .. 'holders')) do
    add('holder', group, id)
  end
  for place, hash in pairs({ filed = 'turns:filed', holder = 'turns:started' }) do
    for _, id in ipairs(redis.call('HKEYS', own .. hash)) do
      add(place, group, id_at(id, 1))
    end
  end
  for _, key in ipairs(redis.call('KEYS', base .. 'batch:' .. string.rep('?', 36))) do
    -- A batch that expires was never sealed.
    if redis.call('PTTL', key) == -1 then
      add('blocked', group, key:sub(-36))
    end
  end
end

for _, key in ipairs(redis.call('KEYS', base .. 'outbox*')) do
  if redis.call('TYPE', key).ok == 'stream' and redis.call('XLEN', key) > 0 then
    add('outbox', '', '')
  end
end
if redis.call('ZCOUNT', base .. 'workflows', 0, 0) > 0 then
  add('outbox', '', '')
end
return rows
