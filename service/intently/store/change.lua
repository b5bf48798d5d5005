-- Append item changes to their stream, under a time later than any before.
-- KEYS: the stream, the version (the newest entry's time), and the count of bytes that wait.
-- ARGV: the changes, the latest time that the caller knows of, which outlasts an emptied Redis,
-- and the most bytes that may wait.
-- Returns the new version, or nothing if too much waits.

local waiting = math.max(tonumber(redis.call('GET', KEYS[3])) or 0, 0)
if waiting > tonumber(ARGV[3]) then return end
local seconds = redis.call('TIME')
local before = redis.call('GET', KEYS[2]) or '0'
local latest = math.max(tonumber(before), tonumber(ARGV[2]))
local now = string.format('%.0f', math.max(seconds[1] * 1000000 + seconds[2], latest + 1))
redis.call('XADD', KEYS[1], now .. '-0', before, ARGV[1])
redis.call('MSET', KEYS[2], now, KEYS[3], waiting + #ARGV[1])
return now
