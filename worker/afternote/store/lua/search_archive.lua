#!lua flags=no-writes,no-cluster
-- One step of a scan for the archive's buckets that hold some bytes. Returns the next cursor, and each name and bucket.
local scanned = redis.call('SCAN', ARGV[1], 'MATCH', ARCHIVE .. '*', 'COUNT', 2000)
local found = {}
for _, name in ipairs(scanned[2]) do
  local bucket = redis.call('GET', name)
  if bucket and string.find(bucket, ARGV[2], 1, true) then
    found[#found + 1] = name
    found[#found + 1] = bucket
  end
end
return {scanned[1], found}
