-- Append item changes to their stream, under a strictly increasing time in microseconds.
-- KEYS: the stream, the catalogue version (the newest entry's time), and the backlog in bytes.
-- ARGV: the changes, the latest time that the caller knows of, which outlasts an emptied Redis,
-- and the backlog's limit.
-- Returns the new version, or nothing if the backlog is over its limit.

local backlog = math.max(tonumber(redis.call('GET', KEYS[3])) or 0, 0)
if backlog > tonumber(ARGV[3]) then return end
local seconds = redis.call('TIME')
local before = redis.call('GET', KEYS[2]) or '0'
local latest = math.max(tonumber(before), tonumber(ARGV[2]))
local now = string.format('%.0f', math.max(seconds[1] * 1000000 + seconds[2], latest + 1))
redis.call('XADD', KEYS[1], now .. '-0', before, ARGV[1])
redis.call('MSET', KEYS[2], now, KEYS[3], backlog + #ARGV[1])
return now
