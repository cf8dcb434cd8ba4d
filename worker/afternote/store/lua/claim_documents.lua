#!lua flags=allow-oom,no-cluster
-- Locks documents that are due for delivery, and returns them: live ones first, then retries, then a backfill's.
-- A sweep also returns all that the lease already holds, in case an earlier answer was lost.
local call = redis.call
local lease, size, slow_size, grace_ms = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
local now, claimed = now_ms(), {}

local function alive(holder) return holder == lease or call('EXISTS', LEASE .. holder) == 1 end

-- A holder that only lost touch with Redis gets a moment to come back before its documents are taken.
local function sweep()
  local locks = call('HGETALL', DELIVERING)
  for index = 1, #locks, 2 do
    local document, holder = locks[index], locks[index + 1]
    if holder == lease then
      claimed[#claimed + 1] = document
    elseif not alive(holder) then
      call('ZADD', DELIVERY, 'NX', now + grace_ms, document)
    end
  end
end

local function fill(queue, limit)
  if limit <= 0 then return end
  for _, document in ipairs(call('ZRANGE', queue, '-inf', now, 'BYSCORE', 'LIMIT', 0, limit)) do
    local holder = call('HGET', DELIVERING, document)
    if holder and alive(holder) then
      call('ZADD', queue, now + 100, document)
    else
      call('ZREM', DELIVERY, document)
      call('ZREM', DELIVERY_RETRIES, document)
      call('ZREM', DELIVERY_BACKFILL, document)
      call('HSET', DELIVERING, document, lease)
      claimed[#claimed + 1] = document
    end
  end
end

call('XTRIM', DELIVERY_SIGNAL, 'MAXLEN', 0)
if call('EXISTS', PAUSED, FHIR_HOLD_OFF) > 0 or call('EXISTS', LEASE .. lease) == 0 then return claimed end
if ARGV[5] == 'sweep' then sweep() end
local held = #claimed
fill(DELIVERY, size)
fill(DELIVERY_RETRIES, slow_size - (#claimed - held))
fill(DELIVERY_BACKFILL, slow_size - (#claimed - held))
return claimed
