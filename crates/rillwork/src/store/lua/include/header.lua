-- Reads the header of a stored job. A payload is never decoded, and a damaged header reads as an empty one.

local KEY, UNIQUE, EXPIRES, TRACK, BATCH, BATCH_COUNTS, BATCH_FAILED, ORIGIN = 7, 8, 9, 10, 11, 12, 13, 15
local TIME_TO_START = 16
local NO_ENTRY, NOTED = 16, 32
local PREFIX_BYTES = 28
local byte, sub = string.byte, string.sub

local function is_job(job)
  local magic, version = byte(job, 1, 2)
  return magic == 0xc1 and version == 1 and #job >= PREFIX_BYTES
end

local function job_in(fields)
  return #fields == 2 and fields[1] == 'job' and is_job(fields[2]) and fields[2] or nil
end

local function flags_of(job)
  local magic, version, _, flags = byte(job, 1, 4)
  return magic == 0xc1 and version == 1 and #job >= PREFIX_BYTES and flags or 0
end

local function has_flag(job, flag)
  return flags_of(job) % (2 * flag) >= flag
end

-- 0 for normal priority, 1 for high and 2 for low.
local function rank_of(job)
  local flags = flags_of(job)
  return (flags % 16 - flags % 4) / 4 % 3
end

local function id_of(job)
  return string.format('%08x-%04x-%04x-%04x-%04x%08x', struct.unpack('>I4I2I2I2I2I4', job, 5))
end

local function header_size(job)
  if not is_job(job) then
    return 0
  end
  local high, middle, low = byte(job, 26, 28)
  local size = PREFIX_BYTES + (high * 256 + middle) * 256 + low
  return size < #job and size or #job
end

-- The value of each tag.
local function extensions_of(job)
  local found, position, last = {}, PREFIX_BYTES + 1, header_size(job)
  while position + 2 <= last do
    local tag, high, low = byte(job, position, position + 2)
    local stop = position + 2 + high * 256 + low
    found[tag], position = stop <= last and sub(job, position + 3, stop) or nil, stop + 1
  end
  return found
end

local function number_in(value)
  return value and #value == 8 and struct.unpack('>I8', value) or nil
end

local function extension(tag, value)
  return struct.pack('>BI2', tag, #value) .. value
end

local function extended(job, records)
  local size = header_size(job) - PREFIX_BYTES + #records
  return job:sub(1, 25) .. struct.pack('>I3', size) .. records .. job:sub(PREFIX_BYTES + 1)
end

-- A job whose deadline counts from when it is due has the time for that directly in front of the deadline.
local function with_due_time(job, extensions, due)
  local time_to_start = number_in(extensions[TIME_TO_START])
  if not (time_to_start and number_in(extensions[EXPIRES])) then
    return job
  end
  local both = extension(TIME_TO_START, extensions[TIME_TO_START]) .. extension(EXPIRES, extensions[EXPIRES])
  local _, last = job:find(both, PREFIX_BYTES + 1, true)
  return last and job:sub(1, last - 8) .. struct.pack('>I8', due + time_to_start) .. job:sub(last + 1) or job
end

-- A job that leaves the entry which its handle names takes that entry's id along.
local function leaving(job, lane, entry_id)
  if lane % 2 == 1 or has_flag(job, NO_ENTRY) then
    return job
  end
  return extended(job, extension(ORIGIN, struct.pack('>I8I8', split_id(entry_id))))
end
