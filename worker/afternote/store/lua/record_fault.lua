#!lua flags=allow-oom,no-cluster
-- Records one fault of a note. Returns the fields of faults.Trouble.
local call = redis.call
local key, now = ARGV[1], now_ms()
local last, singled_out = unpack(call('HMGET', key, 'last', 'singled_out'))
local success = tonumber(call('GET', ARGV[2]) or 0)
local others_succeed = last and success > tonumber(last)
if others_succeed and not singled_out then
  singled_out = success
  call('HSET', key, 'singled_out', success)
end
call('HSET', key, 'last', now)
call('EXPIRE', key, ARGV[3])
if not singled_out then return {0, 0, 0} end
return {now - singled_out, call('HINCRBY', key, 'faults', 1), others_succeed and 1 or 0}
