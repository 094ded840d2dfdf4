-- Replaces the record KEYS[1] if it starts with ARGV[1], or is absent and ARGV[1] is
-- empty. An empty ARGV[2] deletes it. Returns 1, or else what the record holds.
if redis.call('GETRANGE', KEYS[1], 0, ARGV[4] - 1) ~= ARGV[1] then
  return redis.call('GET', KEYS[1]) or ''
elseif ARGV[2] == '' then
  redis.call('DEL', KEYS[1])
else
  redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])
end
return 1
