#!lua flags=allow-oom,no-cluster
-- Returns the number of each attribute in ARGV, giving the next to one that has none.
local numbers = {}
for index, attribute in ipairs(ARGV) do
  local number = redis.call('HGET', ATTRIBUTES, attribute)
  if not number then
    number = redis.call('HLEN', ATTRIBUTES) + 1
    redis.call('HSET', ATTRIBUTES, attribute, number)
  end
  numbers[index] = tonumber(number)
end
return numbers
