-- Forget a user, and tell the archive through the stream.
-- KEYS: the shard's stream and tombstones, then the user's history and overflow.
-- ARGV: the user's id, and its hash.
-- Returns the time of the erasure, and the history that was.

local seconds = redis.call('TIME')
local before = tonumber(redis.call('HGET', KEYS[2], ARGV[2])) or 0
local now = math.max(seconds[1] * 1000000 + seconds[2], before + 1)

local history = redis.call('GET', KEYS[3]) or ''
redis.call('DEL', KEYS[3], KEYS[4]) -- First, since even a full Redis allows it.
redis.call('HSET', KEYS[2], ARGV[2], string.format('%.0f', now))
redis.call('XADD', KEYS[1], '*', ARGV[1], cmsgpack.pack(now))
return {string.format('%.0f', now), history}
