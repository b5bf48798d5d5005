-- Forget a user, and tell the archive through the stream.
-- KEYS: the shard's stream and erasures, then the user's history and overflow.
-- ARGV: the user's id, its hash, and a time: nothing happens if the user was erased since then.
-- Returns the time of the erasure, and the history that was.

local seconds = redis.call('TIME')
local now = string.format('%.0f', seconds[1] * 1000000 + seconds[2])
local before = redis.call('HGET', KEYS[2], ARGV[2])
if before and tonumber(before) >= tonumber(ARGV[3]) then return {before, ''} end

local history = redis.call('GET', KEYS[3]) or ''
redis.call('DEL', KEYS[3], KEYS[4]) -- First, since even a full Redis allows it.
redis.call('HSET', KEYS[2], ARGV[2], now)
redis.call('XADD', KEYS[1], '*', ARGV[1], cmsgpack.pack(tonumber(now)))
return {now, history}
