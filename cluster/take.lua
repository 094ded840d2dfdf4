-- Counts the use ARGV[1] on each meter in KEYS, unless one is full. After ARGV[2], the
-- life of a held use, each meter has its limit, slot and span in ARGV. One with a slot is a
-- hash of how many uses count until each time. One without is a sorted set of the uses that
-- are held. Returns 0, 0, or else which meter is full longest and for how many milliseconds.
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local full, longest = 0, -1

for i, key in ipairs(KEYS) do
  local limit, slot = tonumber(ARGV[3 * i]), tonumber(ARGV[3 * i + 1])
  local total, wait = 0, 0
  if slot == 0 then
    if redis.call('ZSCORE', key, ARGV[1]) then
      return {0, 0} -- the command was sent again after a broken connection
    end
    redis.call('ZREMRANGEBYSCORE', key, '-inf', now)
    total = redis.call('ZCARD', key)
  else
    local fields, ends, uses = redis.call('HGETALL', key), {}, {}
    for f = 1, #fields, 2 do
      local ending = tonumber(fields[f])
      if ending <= now then
        redis.call('HDEL', key, fields[f])
      else
        ends[#ends + 1], uses[ending] = ending, tonumber(fields[f + 1])
        total = total + uses[ending]
      end
    end
    if total >= limit then
      table.sort(ends)
      local left = total
      for _, ending in ipairs(ends) do
        if left >= limit then
          left, wait = left - uses[ending], ending - now
        end
      end
    end
  end
  if total >= limit and wait > longest then
    full, longest = i, wait
  end
end
if full > 0 then
  return {full, longest}
end

for i, key in ipairs(KEYS) do
  local slot, span = tonumber(ARGV[3 * i + 1]), tonumber(ARGV[3 * i + 2])
  if slot == 0 then
    redis.call('ZADD', key, now + ARGV[2], ARGV[1])
    redis.call('PEXPIRE', key, ARGV[2])
  else
    local ending = string.format('%d', (math.floor(now / slot) + span + 1) * slot)
    if redis.call('HINCRBY', key, ending, 1) == 1 then
      redis.call('PEXPIREAT', key, ending)
    end
  end
end
return {0, 0}
