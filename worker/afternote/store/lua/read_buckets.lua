#!lua flags=allow-oom,no-cluster
-- Reads buckets of counted notes for a refresh, until about `enough` notes are read, and moves its cursor past them.
local owner, cursor, buckets, enough = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
local state = redis.call('HMGET', COUNTING, 'owner', 'cursor')
if state[1] ~= owner or tonumber(state[2]) ~= cursor then return false end
local read = {}
while cursor < buckets and enough > 0 do
  read[#read + 1] = redis.call('HGETALL', COUNTED .. cursor)
  enough = enough - 1 - #read[#read] / 2
  cursor = cursor + 1
end
redis.call('HSET', COUNTING, 'cursor', cursor)
return read
