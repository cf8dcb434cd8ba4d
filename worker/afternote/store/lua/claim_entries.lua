#!lua flags=allow-oom,no-cluster
-- Claims the next batch of inbox entries for a lease, live ones first. Returns the lane and {id, tries, fields} each.
-- An entry's delivery count in the group is how many times it was claimed and never handed back.
local call = redis.call
local lease, retry_ms, room, most_retries = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[5])
local batch = {}

local function take(id, tries, fields)
  batch[#batch + 1] = {id, tries, fields}
  for index = 2, #fields, 2 do room = room - #fields[index] end
end

local function take_over(lane, pending, tries)
  for _, entry in ipairs(pending) do
    if room <= 0 then return end
    local count = tries or entry[4]
    -- XCLAIM forgets an entry that someone deleted from the stream.
    local found = call('XCLAIM', lane, GROUP, lease, 0, entry[1], 'RETRYCOUNT', count)[1]
    if found then take(entry[1], count, found[2]) end
  end
end

-- What a dead process held goes one at a time, so that a note which kills its process takes no other with it.
local function take_an_orphan(lane)
  for _, holder in ipairs(call('XPENDING', lane, GROUP)[4] or {}) do
    local name = holder[1]
    if name ~= WAITING and name ~= lease and call('EXISTS', LEASE .. name) == 0 then
      local pending = call('XPENDING', lane, GROUP, '-', '+', 1, name)
      take_over(lane, pending, pending[1][4] + 1)
      if tonumber(holder[2]) == 1 then call('XGROUP', 'DELCONSUMER', lane, GROUP, name) end
      if #batch > 0 then return end
    end
  end
end

-- What the lease holds already, but for the ids in `aside`, which have spaces between them.
local function still_held(lane, size, aside)
  local skipped, count, held = {}, 0, {}
  for id in string.gmatch(aside, '%S+') do skipped[id], count = true, count + 1 end
  for _, entry in ipairs(call('XPENDING', lane, GROUP, '-', '+', size + count, lease)) do
    if not skipped[entry[1]] then held[#held + 1] = entry end
  end
  return held
end

local function fill(lane, size, aside)
  if size <= 0 then return end
  take_over(lane, still_held(lane, size, aside))
  if #batch == 0 then take_an_orphan(lane) end
  if #batch > 0 and batch[1][2] > 1 then return end
  local retries = math.max(math.min(size - #batch, math.ceil(size / 2), most_retries), 0)
  take_over(lane, call('XPENDING', lane, GROUP, 'IDLE', retry_ms, '-', '+', retries, WAITING), 1)
  while #batch < size and room > 0 do
    local new = call('XREADGROUP', 'GROUP', GROUP, lease, 'COUNT', 1, 'STREAMS', lane, '>')
    if not new then return end
    take(new[1][2][1][1], 1, new[1][2][1][2])
  end
end

if call('EXISTS', PAUSED) == 1 then return {'paused', {}} end
call('SET', LEASE .. lease, 1, 'PX', ARGV[4])
for index = 6, #ARGV, 3 do
  local lane = ARGV[index]
  -- The group starts at 0, so that entries added before any worker ran are read.
  if redis.pcall('XPENDING', lane, GROUP).err then call('XGROUP', 'CREATE', lane, GROUP, 0, 'MKSTREAM') end
  fill(lane, tonumber(ARGV[index + 1]), ARGV[index + 2])
  if #batch > 0 then return {lane, batch} end
end
return {'', {}}
