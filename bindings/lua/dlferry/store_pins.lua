-- Keeps garbage from filling a store.
--
-- A tensor that was dropped pins its object until it is collected, and a state that is waiting
-- collects nothing. A producer could then wait for that room, and this state for the producer. So
-- the store collects before it waits, unless the program frees what it gets.

local pins = {}

-- The box of each tensor and bundle from a store, and whether it is newer than the last collection
-- here. A box stays a key until it has been finalized.
local lent = setmetatable({}, { __mode = "k" })

local function is_due(only_new)
  local due = false
  for box, new in pairs(lent) do
    if box[0] == nil then
      lent[box] = nil
    else
      due = due or new or not only_new
      lent[box] = false
    end
  end
  return due
end

local function collect(only_new)
  local due = collectgarbage("isrunning") and is_due(only_new)
  if due then
    collectgarbage()
  end
  return due
end

--- Notes a tensor or a bundle that pins an object, and returns it.
function pins.add(object)
  lent[object._box] = true
  return object
end

--- Collects if any of them has not been freed, and says whether it did.
function pins.collect_any()
  return collect(false)
end

--- The same, at most once for each, so that holding one does not slow every wait.
function pins.collect_new()
  return collect(true)
end

return pins
