-- Take the next job, unless one is running: that keeps to one job at a time across all workers.
-- KEYS: the queue. ARGV: the group, this worker's name, and the heartbeat timeout in ms.
-- Returns the entry and 1 if its worker died, the entry and 0 if it is new, or nothing.

redis.pcall('XGROUP', 'CREATE', KEYS[1], ARGV[1], '0', 'MKSTREAM')
local orphan = redis.call('XAUTOCLAIM', KEYS[1], ARGV[1], ARGV[2], ARGV[3], '0', 'COUNT', 1)[2][1]
if orphan then return {orphan[1], orphan[2][2], orphan[2][4], 1} end
if redis.call('XPENDING', KEYS[1], ARGV[1])[1] > 0 then return end
local read = redis.call('XREADGROUP', 'GROUP', ARGV[1], ARGV[2], 'COUNT', 1, 'STREAMS', KEYS[1], '>')
if not read then return end
local entry = read[1][2][1]
return {entry[1], entry[2][2], entry[2][4], 0}
