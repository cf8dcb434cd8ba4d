#!lua flags=no-writes,no-cluster
-- Reads the same fields of several hashes at one instant. Unlike MULTI, this works on a full Redis.
local read = {}
for index, key in ipairs(KEYS) do read[index] = redis.call('HMGET', key, unpack(ARGV)) end
return read
