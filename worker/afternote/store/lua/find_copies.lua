#!lua flags=no-writes,no-cluster
-- For each entry id in ARGV, in order, returns the id of the first entry with the same fields that is still in the
-- stream KEYS[1]. It looks only as far back as workers may have entries in hand.
local first = {}
local function content(entry) return redis.sha1hex(table.concat(entry[2], '\0')) end

local wanted, until_id = {}, ARGV[#ARGV]
for index, id in ipairs(ARGV) do
  local entry = redis.call('XRANGE', KEYS[1], id, id)[1]
  wanted[index] = entry and content(entry) or id
  first[wanted[index]] = first[wanted[index]] or id
end
for _ = 1, 128 do
  local page = redis.call('XREVRANGE', KEYS[1], until_id, '-', 'COUNT', 8)
  if #page == 0 then break end
  for _, entry in ipairs(page) do
    local name = content(entry)
    if first[name] then first[name] = entry[1] end
  end
  until_id = '(' .. page[#page][1]
end
for index, name in ipairs(wanted) do wanted[index] = first[name] end
return wanted
