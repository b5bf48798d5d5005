-- Post, add or remove events in the histories of one shard's users. A post also streams the new.
-- KEYS: the stream and the erasures, then each user's history and overflow.
-- ARGV: the rules (see Histories), then each user's id, its hash, and their events.
-- Returns how many events were new, or -1 if the stream is too long.

local TIME, ITEM, TYPE, QUERY, EVENT_ID = 1, 2, 3, 4, 5 -- Fields of contract.events.Event.
local NOW = -1
local PER_ENTRY = 10 -- So that the stream's length bounds its memory.
local rules = cmsgpack.unpack(ARGV[1])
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

local function unknown(events, history, overflow, erased)
  local known, new = {}, {}
  for _, event in ipairs(history) do known[identity(event)] = true end
  local overflowed = posted and redis.call('EXISTS', overflow) == 1
  for _, event in ipairs(events) do
    if event[TIME] == NOW then
      clock = clock + 1
      event[TIME] = clock
    end
    -- A time in whole seconds may mean any moment of that second.
    if posted and erased and event[TIME] == erased - erased % 1000000 then event[TIME] = erased + 1 end
    local key = identity(event)
    local is_erased = erased and event[TIME] <= erased
    if not is_erased and not known[key] and not (overflowed and redis.call('ZSCORE', overflow, key)) then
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

local function store(key, history)
  if #history == 0 then return redis.call('DEL', key) end
  redis.call('SET', key, cmsgpack.pack(history), 'EX', rules.seconds)
end

local accepted = 0
for n = 1, #KEYS / 2 - 1 do
  local key, overflow = KEYS[2 * n + 1], KEYS[2 * n + 2]
  local user, hash, events = ARGV[3 * n - 1], ARGV[3 * n], cmsgpack.unpack(ARGV[3 * n + 1])
  local stored = redis.call('GET', key)
  local history = stored and cmsgpack.unpack(stored) or {}
  if rules.mode == 'move' or rules.mode == 'remove' then
    local kept, left = without(history, events)
    store(key, kept)
    if rules.mode == 'move' then remember(left, overflow) end
  else
    local new = unknown(events, history, overflow, tonumber(redis.call('HGET', KEYS[2], hash)))
    if #new > 0 then
      -- A full Redis refuses only a script's first write, so nothing is ever half stored.
      for first = 1, posted and #new or 0, PER_ENTRY do
        local some = {unpack(new, first, math.min(first + PER_ENTRY - 1, #new))}
        redis.call('XADD', KEYS[1], '*', user, cmsgpack.pack(some))
      end
      extend(history, new)
      local kept, left = capped(history)
      store(key, kept)
      if posted then remember(left, overflow) end
      accepted = accepted + #new
    end
  end
end
return accepted
