-- Replace histories that the caller read and changed, keeping what was appended to them since.
-- KEYS: one shard's stream and tombstones, then each user's history and overflow set (the
-- deduplication keys of events that recently left the history).
-- ARGV: the config (see Histories), then each user's `Rewrite`.
-- Returns the positions of the users whose histories changed in another way, and were not replaced.

local function remember(events, overflow)
  for _, event in ipairs(events) do
    redis.call('ZADD', overflow, clock, redis.sha1hex(identity(event)))
  end
  redis.call('ZREMRANGEBYRANK', overflow, 0, -config.overflow - 1)
  redis.call('EXPIRE', overflow, config.overflow_seconds)
end

local conflicts = {}
for n = 1, (#ARGV - 1) / 5 do
  local key, overflow = KEYS[2 * n + 1], KEYS[2 * n + 2]
  local history, dropped, read_count, read_bytes, read_digest = unpack(ARGV, 5 * n - 3, 5 * n + 1)
  local stored = redis.call('GET', key) or ''
  if redis.sha1hex(stored:sub(HEAD_BYTES + 1, tonumber(read_bytes))) ~= read_digest then
    conflicts[#conflicts + 1] = n
  else
    if #stored > tonumber(read_bytes) then
      local known, current, appended = identities(unpacked(history)), unpacked(stored), {}
      for position = read_count + 1, #current do
        if not known[identity(current[position])] then table.insert(appended, current[position]) end
      end
      if #appended > 0 then history = extended(history, appended) end
    end
    if history == '' then
      redis.call('DEL', key)
    else
      redis.call('SET', key, history, 'EX', config.seconds)
    end
    if dropped ~= '' then remember(unpacked(dropped), overflow) end
  end
end
return conflicts
