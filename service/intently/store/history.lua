-- Reading and writing one user's history. This file is prepended to the scripts that need it.

-- The fields of domain.events.Event. At an event's end, the defaults are not stored.
local TIME, ITEM, TYPE, QUERY, EVENT_ID, VISITOR, ORDER, LINE = 1, 2, 3, 4, 5, 6, 9, 10
local DEFAULTS = {false, '', 'view', '', '', '', nil, '', '', 0, nil, nil, ''}
local SHORT_ARRAY = 0x90 -- MessagePack's header for up to 15 elements, to which their count is added.
-- A history is MessagePack for [newest time, events], with a header of fixed size. Most writes can
-- then append to it without unpacking it, which would take most of their time.
local HEAD, HEAD_BYTES = '>BBdBI4', 15
local CLOCK_SLACK = 1000000 -- How far assigned times may run ahead of the clock. A round value.
local config = cmsgpack.unpack(ARGV[1])
local seconds = redis.call('TIME')
local clock = seconds[1] * 1000000 + seconds[2]

-- Event.retry_id, or nil if there is none.
local function retry_id(event)
  local id = (event[LINE] or 0) ~= 0 and event[ORDER] or event[EVENT_ID]
  return id ~= '' and id or nil
end

-- An event's deduplication key. It matches domain.log.IDENTITY.
local function identity(event)
  local id = retry_id(event)
  if id then return cmsgpack.pack(id, event[ITEM] or '', event[LINE] or 0) end
  return cmsgpack.pack(event[TIME], event[ITEM] or '', event[TYPE] or 'view', event[QUERY] or '')
end

local function identities(events)
  local known = {}
  for _, event in ipairs(events) do known[identity(event)] = true end
  return known
end

local function unpacked(stored) return stored == '' and {} or cmsgpack.unpack(stored)[2] end

local function newest_and_count(stored)
  if stored == '' then return -math.huge, 0 end
  local _, _, newest, _, count = struct.unpack(HEAD, stored)
  return newest, count
end

-- The time that a history's next untimed event must follow, even if the clock was set back. That is
-- its newest, unless the clock has never been so far, which means that a sender dated it ahead.
local function time_floor(stored, stream)
  local newest = newest_and_count(stored)
  if newest <= clock + CLOCK_SLACK then return math.max(newest, clock - 1) end
  local summary = redis.pcall('XINFO', 'STREAM', stream) -- A stream's ids never go back.
  for n = 1, #summary, 2 do
    if summary[n] == 'last-generated-id' then
      if newest <= summary[n + 1]:match('%d+') * 1000 + CLOCK_SLACK then return newest end
    end
  end
  return clock - 1
end

local function packed(events)
  local parts = {}
  for n, event in ipairs(events) do
    local length = table.maxn(event)
    while event[length] == DEFAULTS[length] do length = length - 1 end
    -- Field by field, since cmsgpack would write a table that has a nil as a map.
    parts[n] = string.char(SHORT_ARRAY + length) .. cmsgpack.pack(unpack(event, 1, length))
  end
  return table.concat(parts)
end

-- Add events to a serialised history, keeping it in order of time and then of arrival.
local function extended(stored, events)
  local newest, count = newest_and_count(stored)
  local is_in_order = true
  for _, event in ipairs(events) do
    is_in_order, newest = is_in_order and newest <= event[TIME], math.max(newest, event[TIME])
  end
  local head = struct.pack(HEAD, 0x92, 0xcb, newest, 0xdd, count + #events)
  if is_in_order then return head .. stored:sub(HEAD_BYTES + 1) .. packed(events) end
  local history, arrival = unpacked(stored), {}
  for _, event in ipairs(events) do history[#history + 1] = event end
  for position, event in ipairs(history) do arrival[event] = position end
  table.sort(history, function(a, b)
    return a[TIME] < b[TIME] or (a[TIME] == b[TIME] and arrival[a] < arrival[b])
  end)
  return head .. packed(history)
end
