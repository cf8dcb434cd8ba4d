#!lua flags=no-writes,no-cluster
-- {waiting, in progress, oldest id} of each inbox lane in ARGV and of delivery. Read at one instant, so that a note
-- on its way from one to the other is never missed.
local call = redis.call
local rows = {}
for index, lane in ipairs(ARGV) do
  local in_progress = 0
  for _, holder in ipairs(redis.pcall('XPENDING', lane, GROUP)[4] or {}) do
    if call('EXISTS', LEASE .. holder[1]) == 1 then in_progress = in_progress + holder[2] end
  end
  local oldest = call('XRANGE', lane, '-', '+', 'COUNT', 1)[1]
  rows[index] = {math.max(call('XLEN', lane) - in_progress, 0), in_progress, oldest and oldest[1] or ''}
end
local since = call('ZRANGE', DELIVERY_SINCE, 0, 0, 'WITHSCORES')[2]
local waiting = call('ZCARD', DELIVERY) + call('ZCARD', DELIVERY_RETRIES) + call('ZCARD', DELIVERY_BACKFILL)
rows[#rows + 1] = {waiting, call('HLEN', DELIVERING), since and since .. '-0' or ''}
return rows
