-- One replica's heartbeat. KEYS[1] is the hash of members: each has a field
-- "r:ID" with the value "EXPIRY KEYS DATABASE STATE NAME". KEYS is the ids of
-- its secrets, oldest first, so that a rotation only makes it longer.
-- Returns a verdict, Redis's time, and the hash.
local field, entry, key, database = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local joining, compare = ARGV[5] == '1', ARGV[6] == '1'
local lease, gap = tonumber(ARGV[7]), tonumber(ARGV[8])

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local flat, all = redis.call('HGETALL', KEYS[1]), {}
for i = 1, #flat, 2 do
  all[flat[i]] = flat[i + 1]
end
if not joining and not all[field] then
  return {'expelled', now, {}}
end

-- After a time with no heartbeat from anyone, each gets a whole lease to come back.
local since = tonumber(all.since)
if not since or math.abs(now - tonumber(all.beat)) > gap then
  since = now
end

local members = {}
for other, value in pairs(all) do
  local expiry, itsKey, itsDatabase = string.match(value, '^(%d+) (%S+) (%S+) ')
  if expiry and other ~= field then
    local lapsed = tonumber(expiry) < now
    local fits = itsKey:sub(1, #key) == key or key:sub(1, #itsKey) == itsKey
    local differs = not fits or (itsDatabase ~= database and itsDatabase ~= '-' and database ~= '-')
    if compare and differs and not lapsed then
      return {'differs', now, {other, value}}
    elseif lapsed and now - since >= lease then
      redis.call('HDEL', KEYS[1], other)
    else
      members[#members + 1] = other
      members[#members + 1] = value
    end
  end
end

redis.call('HSET', KEYS[1], field, string.format('%d %s', now + lease, entry),
  'beat', string.format('%d', now), 'since', string.format('%d', since))
redis.call('PEXPIRE', KEYS[1], 7 * 24 * 3600 * 1000)
return {'ok', now, members}
