#!lua flags=allow-oom,no-cluster
-- Runs a transaction. It may write to a full Redis, since finishing notes is what frees memory.
-- ARGV is a run of steps, each a length and then that many words. Guards come first, so a refusal changes nothing.
-- A step is a Redis command or, in lower case, one of the functions below, which the Transaction class has a method for.
local call = redis.call
local steps = {}

-- Guards return the name of the refusal.

function steps.unchanged(key, value)
  if (call('GET', key) or '') ~= value then return 'conflict' end
end

function steps.field_is(key, field, value)
  if (call('HGET', key, field) or '') ~= value then return 'lost' end
end

function steps.claimed(stream, entry, lease)
  if #call('XPENDING', stream, GROUP, entry, entry, 1, lease) == 0 then return 'lost' end
end

-- Deleting a consumer forgets the entries that it holds, so only an empty one may go.
function steps.leave_group(stream, lease)
  if #call('XPENDING', stream, GROUP, '-', '+', 1, lease) == 0 then call('XGROUP', 'DELCONSUMER', stream, GROUP, lease) end
end

-- Document frequencies.

local counting, deltas = nil, {}

local function read_counting()
  local state = call('HMGET', COUNTING, 'generation', 'cutoff', 'owner', 'next', 'next_cutoff', 'cursor')
  counting = {generation = state[1] or '0', cutoff = tonumber(state[2] or 0)}
  if not state[3] then return end
  if call('EXISTS', LEASE .. state[3]) == 0 then
    call('HDEL', COUNTING, 'owner')
  else
    counting.next, counting.next_cutoff, counting.cursor = state[4], tonumber(state[5]), tonumber(state[6])
  end
end

local function add(generation, note_type, gaps, sign)
  deltas[generation] = deltas[generation] or {}
  local counts = deltas[generation][note_type] or {documents = 0, frequency = {}}
  deltas[generation][note_type] = counts
  counts.documents = counts.documents + sign
  local frequency, attribute = counts.frequency, 0
  for index = 1, #gaps do
    attribute = attribute + gaps[index]
    frequency[attribute] = (frequency[attribute] or 0) + sign
  end
end

local function tally(bucket, packed, sign)
  if packed == '' then return end
  local day, note_type, gaps = unpack((cmsgpack.unpack(packed)))
  if day < counting.cutoff then return end
  add(counting.generation, note_type, gaps, sign)
  -- A refresh has already read this bucket, so it must be told of the change.
  if counting.next and bucket < counting.cursor then
    add(day < counting.next_cutoff and counting.next .. '-expiring' or counting.next, note_type, gaps, sign)
  end
end

-- A document's key is base 64, so this is one of 64 * 64 * 4.
local function line_slot(document)
  return string.sub(document, 1, 2) .. ':' .. string.byte(document, 3) % 4
end

function steps.sample_lines(document, packed)
  call('HSET', LINES, line_slot(document), packed)
end

local function unsample_lines(document)
  local packed = call('HGET', LINES, line_slot(document))
  if packed and string.find(packed, document, 1, true) then call('HDEL', LINES, line_slot(document)) end
end

function steps.set_counted(bucket, document, packed)
  if packed == '' then unsample_lines(document) end
  local before = call('HGET', COUNTED .. bucket, document) or ''
  if before == packed then return end
  if not counting then read_counting() end
  tally(tonumber(bucket), before, -1)
  tally(tonumber(bucket), packed, 1)
  if packed == '' then call('HDEL', COUNTED .. bucket, document) else call('HSET', COUNTED .. bucket, document, packed) end
end

function steps.drop_expired_count(bucket, document)
  local packed = call('HGET', COUNTED .. bucket, document)
  if not counting then read_counting() end
  if packed and cmsgpack.unpack(packed)[1] < counting.cutoff then call('HDEL', COUNTED .. bucket, document) end
end

function steps.add_counts(key, packed)
  local fields, amounts = unpack((cmsgpack.unpack(packed)))
  for index = 1, #fields do call('HINCRBY', key, fields[index], amounts[index]) end
end

local function increase(key, field, amount)
  if amount ~= 0 and call('HINCRBY', key, field, amount) == 0 then call('HDEL', key, field) end
end

local function store_deltas()
  for generation, by_type in pairs(deltas) do
    for note_type, counts in pairs(by_type) do
      increase(COUNTS .. generation, note_type, counts.documents)
      local key = COUNTS .. generation .. ':' .. note_type
      for attribute, amount in pairs(counts.frequency) do increase(key, attribute, amount) end
    end
  end
end

-- The delivery queue.

-- Idle workers block on this stream. It has an entry from a change to the queue until the next claim.
local function signal()
  if call('XLEN', DELIVERY_SIGNAL) == 0 then call('XADD', DELIVERY_SIGNAL, '*', 'due', 1) end
end

function steps.schedule_delivery(queue, document, delay)
  local now = now_ms()
  call('ZADD', queue, now + delay, document)
  signal()
  if queue ~= DELIVERY_BACKFILL then call('ZADD', DELIVERY_SINCE, 'NX', now, document) end
end

function steps.unlock_document(document)
  call('HDEL', DELIVERING, document)
  local waits = call('ZSCORE', DELIVERY, document) or call('ZSCORE', DELIVERY_RETRIES, document)
  if not waits then call('ZREM', DELIVERY_SINCE, document) end
end

function steps.stamp(key, milliseconds_ago)
  local moment = now_ms() - milliseconds_ago
  if moment > tonumber(call('GET', key) or 0) then call('SET', key, moment, 'EX', 86400) end
end

function steps.hold_off(milliseconds)
  if call('PTTL', FHIR_HOLD_OFF) < tonumber(milliseconds) then
    call('SET', FHIR_HOLD_OFF, 1, 'PX', milliseconds)
  end
end

-- History. After the line come pairs: an index key, and the name to find the line by.

function steps.append_history(line, keep_seconds, ...)
  local id, names = call('XADD', HISTORY, '*', 'line', line), {...}
  for index = 1, #names, 2 do
    local record = '\n' .. names[index + 1] .. id
    if call('APPEND', names[index], record) == #record then call('EXPIRE', names[index], keep_seconds) end
  end
end

local position = 1
while position <= #ARGV do
  local last = position + ARGV[position]
  local step = steps[ARGV[position + 1]]
  if step then
    local refusal = step(unpack(ARGV, position + 2, last))
    if refusal then return refusal end
  else
    call(unpack(ARGV, position + 1, last))
  end
  position = last + 1
end
store_deltas()
return 'done'
