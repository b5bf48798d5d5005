-- Deduplicate posted events, append the new ones to histories, and stream them to the archive.
-- KEYS: one shard's stream and tombstones, then each user's history and overflow set (the
-- deduplication keys of events that recently left the history).
-- ARGV: the config (see Poster), each user's id and events, the ids' concatenated hashes, and how
-- many bytes of histories to read at most.
-- Returns how many users were done, how many events were new, and then the positions of the users
-- whose histories are due to be trimmed. Returns nothing if the stream is too long.

local NOW = -1
local PER_ENTRY = 10 -- Events per entry, so a stream's length bounds its memory. A round value.
local HASH_BYTES = 17
local AS_VISITOR = 'v' -- The suffix of a tombstone that covers only an id's anonymous events.
-- In bytes, a round value. A scan that often meets its first byte is slower than unpacking.
local MOST_SCANNED = 2^18
local stream, tombstones = KEYS[1], KEYS[2]
if redis.call('XLEN', stream) >= config.backlog then return {} end

-- A cheap test for duplicates: false if no event's id or time occurs in the history's bytes.
local function may_have(stored, events)
  local scanned = 0
  for _, event in ipairs(events) do
    local mark = retry_id(event) or event[TIME]
    if mark ~= NOW then
      scanned = scanned + #stored
      if scanned > MOST_SCANNED or stored:find(cmsgpack.pack(mark), 1, true) then return true end
    end
  end
end

local function erasure_time(tombstone)
  return tonumber(redis.call('HGET', tombstones, tombstone)) or -math.huge
end

local function has_tombstone(event, hash)
  local mark = retry_id(event) or string.format('%.0f', event[TIME])
  local digest = redis.sha1hex(config.secret .. mark .. '\0' .. (event[ITEM] or ''))
  return redis.call('HEXISTS', tombstones, hash .. digest:sub(1, 16)) == 1
end

-- The events that are neither duplicates nor erased, each with a time.
local function new_events(user, events, stored, overflow, hash)
  local as_user = hash and erasure_time(hash) or -math.huge
  local as_visitor = hash and math.max(as_user, erasure_time(hash .. AS_VISITOR)) or -math.huge
  local floor = nil
  -- After an erasure, a stored time may have been moved, so a scan would miss it.
  local known = (as_visitor > 0 or may_have(stored, events)) and identities(unpacked(stored)) or {}
  local new, has_overflow = {}, nil
  for _, event in ipairs(events) do
    local erased = event[VISITOR] == user and as_visitor or as_user
    local may_be_retry = event[TIME] ~= NOW or retry_id(event)
    local is_rejected = erased > 0 and may_be_retry and has_tombstone(event, hash)
    if event[TIME] == NOW then
      -- A script spends over a microsecond on an event, so the count never overtakes the next
      -- script's clock.
      clock = clock + 1
      floor = math.max(clock, (floor or time_floor(stored, stream)) + 1, erased + 1)
      event[TIME] = floor
    elseif erased > 0 and event[TIME] == erased - erased % 1000000 then
      event[TIME] = erased + 1 -- A time in whole seconds may mean any moment of that second.
    end
    local key = identity(event)
    is_rejected = is_rejected or known[key] or event[TIME] <= erased
    if may_be_retry and not is_rejected then
      if has_overflow == nil then has_overflow = redis.call('EXISTS', overflow) == 1 end
      is_rejected = has_overflow and redis.call('ZSCORE', overflow, redis.sha1hex(key))
    end
    if not is_rejected then
      known[key], new[#new + 1] = true, event
    end
  end
  return new
end

local reply, budget = {0, 0}, tonumber(ARGV[4])
local has_tombstones = redis.call('EXISTS', tombstones) == 1
for n, posted in ipairs(cmsgpack.unpack(ARGV[2])) do
  local key, overflow, user, events = KEYS[2 * n + 1], KEYS[2 * n + 2], posted[1], posted[2]
  budget = budget - redis.call('STRLEN', key)
  if budget < 0 and (n > 1 or not config.is_alone) then break end
  local stored = redis.call('GET', key) or ''
  local hash = has_tombstones and ARGV[3]:sub((n - 1) * HASH_BYTES + 1, n * HASH_BYTES)
  local new = new_events(user, events, stored, overflow, hash)
  -- A full Redis refuses only a script's first write, so nothing is ever half stored.
  for first = 1, #new, PER_ENTRY do
    local entry = {unpack(new, first, math.min(first + PER_ENTRY - 1, #new))}
    redis.call('XADD', stream, '*', user, string.char(SHORT_ARRAY + #entry) .. packed(entry))
  end
  if #new > 0 then
    redis.call('SET', key, extended(stored, new), 'EX', config.seconds)
    local _, count = newest_and_count(stored)
    if count + #new > config.smallest_cap
      and count % config.trim_every + #new >= config.trim_every then
      reply[#reply + 1] = n
    end
  end
  reply[1], reply[2] = n, reply[2] + #new
end
-- WAIT covers only what came before this connection's last write, so a retry must make one too.
if reply[2] == 0 and config.replicas > 0 then
  redis.call('HSET', tombstones, '', '')
  redis.call('HDEL', tombstones, '')
end
return reply
