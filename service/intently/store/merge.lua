-- Merge events into the histories of one shard's users, and stream those that are new.
-- KEYS: the stream, then each user's history and overflow.
-- ARGV: the rules (see Store), then each user's id and events.
-- Returns how many events were new.

local TIME, ITEM, TYPE, QUERY, EVENT_ID = 1, 2, 3, 4, 5 -- Fields of contract.events.Event.
local NOW = -1
local rules = cmsgpack.unpack(ARGV[1])

-- Redis is the one clock for all workers. A script spends over a microsecond on an event, so
-- counting up from here never overtakes the next script's start.
local seconds = redis.call('TIME')
local clock = seconds[1] * 1000000 + seconds[2]

local function identity(event)
  local id = event[EVENT_ID] or ''
  if id ~= '' then return cmsgpack.pack(id) end
  return cmsgpack.pack(event[TIME], event[ITEM] or '', event[TYPE] or 'view', event[QUERY] or '')
end

local function unknown(events, history, overflow)
  local known, new = {}, {}
  for _, event in ipairs(history) do known[identity(event)] = true end
  local overflowed = redis.call('EXISTS', overflow) == 1
  for _, event in ipairs(events) do
    if event[TIME] == NOW then
      clock = clock + 1
      event[TIME] = clock
    end
    local key = identity(event)
    if not known[key] and not (overflowed and redis.call('ZSCORE', overflow, key)) then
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

-- Types with a cap of their own cannot push other events out.
local function capped(history, overflow)
  local function group(event) return rules.caps[event[TYPE]] and event[TYPE] or '' end
  local counts, kept = {}, {}
  for _, event in ipairs(history) do counts[group(event)] = (counts[group(event)] or 0) + 1 end
  for _, event in ipairs(history) do
    local name = group(event)
    if counts[name] <= rules.caps[name] then
      kept[#kept + 1] = event
    else
      counts[name] = counts[name] - 1
      if rules.posted then redis.call('ZADD', overflow, clock, identity(event)) end
    end
  end
  if rules.posted and #kept < #history then
    redis.call('ZREMRANGEBYRANK', overflow, 0, -rules.overflow - 1)
    redis.call('EXPIRE', overflow, rules.overflow_seconds)
  end
  return kept
end

local accepted = 0
for n = 2, #KEYS, 2 do
  local key, overflow = KEYS[n], KEYS[n + 1]
  local stored = redis.call('GET', key)
  local history = stored and cmsgpack.unpack(stored) or {}
  local new = unknown(cmsgpack.unpack(ARGV[n + 1]), history, overflow)
  if #new > 0 then
    -- A full Redis refuses only a script's first write, so nothing is ever half stored.
    if rules.posted then redis.call('XADD', KEYS[1], '*', ARGV[n], cmsgpack.pack(new)) end
    extend(history, new)
    redis.call('SET', key, cmsgpack.pack(capped(history, overflow)), 'EX', rules.seconds)
    accepted = accepted + #new
  end
end
return accepted
