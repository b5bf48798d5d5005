-- Erase a user: delete their history, write a tombstone, and stream the erasure to the archive.
-- KEYS: the shard's stream and tombstones, then the user's history and overflow set.
-- ARGV: the user's id, and its keyed hash.
-- Returns the time of the erasure, and the deleted history.

local seconds = redis.call('TIME')
local before = tonumber(redis.call('HGET', KEYS[2], ARGV[2])) or 0
local now = math.max(seconds[1] * 1000000 + seconds[2], before + 1)

local history = redis.call('GET', KEYS[3]) or ''
redis.call('DEL', KEYS[3], KEYS[4]) -- First, since even a full Redis allows it.
redis.call('HSET', KEYS[2], ARGV[2], string.format('%.0f', now))
redis.call('XADD', KEYS[1], '*', ARGV[1], cmsgpack.pack(now))
return {string.format('%.0f', now), history}
