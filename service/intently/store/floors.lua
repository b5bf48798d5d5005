-- Return the time that each user's next untimed event must follow.
-- KEYS: one shard's stream, then its users' histories. ARGV: an empty config.

local floors = {}
for n = 2, #KEYS do
  local head = redis.call('GETRANGE', KEYS[n], 0, HEAD_BYTES - 1)
  floors[n - 1] = string.format('%.0f', time_floor(head, KEYS[1]))
end
return floors
