-- Has the use ARGV[1] count on each meter in KEYS for ARGV[2] more milliseconds.
local time = redis.call('TIME')
for _, key in ipairs(KEYS) do
  if ARGV[2] == '0' then
    redis.call('ZREM', key, ARGV[1])
  else
    redis.call('ZADD', key, time[1] * 1000 + math.floor(time[2] / 1000) + ARGV[2], ARGV[1])
    redis.call('PEXPIRE', key, ARGV[2])
  end
end
return 0
