-- Append item changes to their stream, under a time later than any before.
-- KEYS: the stream and the version, which is the newest entry's time.
-- ARGV: the changes, and the latest time that the caller knows of, which outlasts an emptied Redis.

local seconds = redis.call('TIME')
local before = redis.call('GET', KEYS[2]) or '0'
local latest = math.max(tonumber(before), tonumber(ARGV[2]))
local now = string.format('%.0f', math.max(seconds[1] * 1000000 + seconds[2], latest + 1))
redis.call('XADD', KEYS[1], now .. '-0', before, ARGV[1])
redis.call('SET', KEYS[2], now)
return now
