-- Add tombstones to a shard. A tombstone that exists already keeps the later of its two times.
-- KEYS: the shard's tombstones. ARGV: each tombstone, then its time.

for n = 1, #ARGV, 2 do
  if (tonumber(redis.call('HGET', KEYS[1], ARGV[n])) or -1) < tonumber(ARGV[n + 1]) then
    redis.call('HSET', KEYS[1], ARGV[n], ARGV[n + 1])
  end
end
