-- Post, add, replace or remove events in one shard's histories. A post also streams the new.
-- KEYS: the stream and the erasures, then each user's history and overflow.
-- ARGV: the rules (see Histories), each user's id and events, and the ids' hashes end to end.
-- Returns how many events were new, or -1 if the stream is too long.

local TIME, ITEM, TYPE, QUERY, EVENT_ID = 1, 2, 3, 4, 5 -- Fields of contract.events.Event.
local DEFAULTS = {false, '', 'view', '', '', ''} -- At an event's end, these are not stored.
local NOW = -1
local PER_ENTRY = 10 -- So that the stream's length bounds its memory.
local HASH_BYTES = 17
-- A history is MessagePack for [newest time, events], with a head of fixed size. Most writes can
-- then add to its end without unpacking it, which would take most of their time.
local HEAD, HEAD_BYTES = '>BBdBI4', 15
local rules, users = cmsgpack.unpack(ARGV[1]), cmsgpack.unpack(ARGV[2])
local posted = rules.mode == 'post'
if posted and redis.call('XLEN', KEYS[1]) >= rules.backlog then return -1 end

-- Redis is the one clock for all workers. A script spends over a microsecond on an event, so
-- counting up from here never overtakes the next script's start.
local seconds = redis.call('TIME')
local clock = seconds[1] * 1000000 + seconds[2]

local function identity(event)
  local id = event[EVENT_ID] or ''
  if id ~= '' then return cmsgpack.pack(id) end
  return cmsgpack.pack(event[TIME], event[ITEM] or '', event[TYPE] or 'view', event[QUERY] or '')
end

local function unpacked(stored) return stored and cmsgpack.unpack(stored)[2] or {} end

-- False if no event's id or time occurs anywhere in the history's bytes.
local function may_have(stored, events)
  for _, event in ipairs(stored and events or {}) do
    local mark = (event[EVENT_ID] or '') ~= '' and event[EVENT_ID] or event[TIME]
    if mark ~= NOW and string.find(stored, cmsgpack.pack(mark), HEAD_BYTES, true) then return true end
  end
end

local function unknown(events, stored, overflow, erased)
  local known, new = {}, {}
  if erased or may_have(stored, events) then -- After an erasure, times may have been moved.
    for _, event in ipairs(unpacked(stored)) do known[identity(event)] = true end
  end
  for _, event in ipairs(events) do
    local may_be_retry = posted and (event[TIME] ~= NOW or (event[EVENT_ID] or '') ~= '')
    if event[TIME] == NOW then
      clock = clock + 1
      event[TIME] = clock
    end
    -- A time in whole seconds may mean any moment of that second.
    if posted and erased and event[TIME] == erased - erased % 1000000 then event[TIME] = erased + 1 end
    local key = identity(event)
    local is_erased = erased and event[TIME] <= erased
    if not is_erased and not known[key] and not (may_be_retry and redis.call('ZSCORE', overflow, key)) then
      known[key] = true
      new[#new + 1] = event
    end
  end
  return new
end

-- Append, keeping the order of time, then arrival.
local function extend(history, new)
  local in_order = true
  for _, event in ipairs(new) do
    in_order = in_order and (#history == 0 or history[#history][TIME] <= event[TIME])
    history[#history + 1] = event
  end
  if in_order then return end
  local arrival = {}
  for position, event in ipairs(history) do arrival[event] = position end
  table.sort(history, function(a, b)
    return a[TIME] < b[TIME] or (a[TIME] == b[TIME] and arrival[a] < arrival[b])
  end)
end

-- So that a retry of these events is known, although the history no longer has them.
local function remember(events, overflow)
  if #events == 0 then return end
  for _, event in ipairs(events) do redis.call('ZADD', overflow, clock, identity(event)) end
  redis.call('ZREMRANGEBYRANK', overflow, 0, -rules.overflow - 1)
  redis.call('EXPIRE', overflow, rules.overflow_seconds)
end

local function partition(history, stays)
  local kept, left = {}, {}
  for _, event in ipairs(history) do table.insert(stays(event) and kept or left, event) end
  return kept, left
end

-- Types with a cap of their own cannot push other events out.
local function capped(history)
  local function group(event) return rules.caps[event[TYPE]] and event[TYPE] or '' end
  local counts = {}
  for _, event in ipairs(history) do counts[group(event)] = (counts[group(event)] or 0) + 1 end
  return partition(history, function(event)
    local name = group(event)
    counts[name] = counts[name] - 1
    return counts[name] < rules.caps[name]
  end)
end

local function without(history, events)
  local unwanted = {}
  for _, event in ipairs(events) do unwanted[identity(event)] = true end
  return partition(history, function(event) return not unwanted[identity(event)] end)
end

local function write(key, newest, count, body)
  if count == 0 then return redis.call('DEL', key) end
  local head = struct.pack(HEAD, 0x92, 0xcb, newest, 0xdd, count)
  redis.call('SET', key, head .. body, 'EX', rules.seconds)
end

local function end_to_end(events)
  local parts = {}
  for n, event in ipairs(events) do
    while DEFAULTS[#event] and event[#event] == DEFAULTS[#event] do event[#event] = nil end
    parts[n] = cmsgpack.pack(event)
  end
  return table.concat(parts)
end

local function store(key, history)
  write(key, #history > 0 and history[#history][TIME], #history, end_to_end(history))
end

local function add(key, stored, new, overflow)
  local _, newest, count = nil, -math.huge, 0
  if stored then _, _, newest, _, count = struct.unpack(HEAD, stored) end
  local fits = rules.mode ~= 'join'
  for _, event in ipairs(new) do
    local cap = rules.caps[event[TYPE]] or rules.caps['']
    fits, newest = fits and newest <= event[TIME] and count + #new <= cap, event[TIME]
  end
  if fits then
    return write(key, newest, count + #new, (stored or ''):sub(HEAD_BYTES + 1) .. end_to_end(new))
  end
  local history, first, second = {}, unpacked(stored), new
  if rules.mode == 'join' then first, second = second, first end -- A visit precedes its login.
  extend(history, first)
  extend(history, second)
  local kept, left = capped(history)
  store(key, kept)
  if posted then remember(left, overflow) end
end

local accepted, has_erasures = 0, redis.call('EXISTS', KEYS[2]) == 1
for n, own in ipairs(users) do
  local key, overflow, user, events = KEYS[2 * n + 1], KEYS[2 * n + 2], own[1], own[2]
  local stored = redis.call('GET', key)
  if rules.mode == 'move' or rules.mode == 'remove' then
    local kept, left = without(unpacked(stored), events)
    store(key, kept)
    if rules.mode == 'move' then remember(left, overflow) end
  elseif rules.mode == 'replace' then
    local history, newer = unpacked(stored), {}
    for _, event in ipairs(events) do newer[identity(event)] = event end
    for place, event in ipairs(history) do history[place] = newer[identity(event)] or event end
    store(key, history)
  else
    local hash = has_erasures and ARGV[3]:sub((n - 1) * HASH_BYTES + 1, n * HASH_BYTES)
    local new = unknown(events, stored, overflow, hash and tonumber(redis.call('HGET', KEYS[2], hash)))
    -- A full Redis refuses only a script's first write, so nothing is ever half stored.
    for first = 1, posted and #new or 0, PER_ENTRY do
      local some = {unpack(new, first, math.min(first + PER_ENTRY - 1, #new))}
      redis.call('XADD', KEYS[1], '*', user, cmsgpack.pack(some))
    end
    if #new > 0 then add(key, stored, new, overflow) end
    accepted = accepted + #new
  end
end
-- WAIT covers only what came before this connection's last write, so a retry must make one too.
if accepted == 0 and rules.replicas > 0 then
  redis.call('HSET', KEYS[2], '', '')
  redis.call('HDEL', KEYS[2], '')
end
return accepted
