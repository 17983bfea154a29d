--# selene: allow(undefined_variable, unscoped_variables, unused_variable)
-- Ends a call with an error, or with four arguments for each output: its descriptor, its data, where its
-- chunks are staged, and their counts. Only the first worker to finish changes anything.
--
-- It does nothing, and gives 0, if some chunks were lost. On a server that is "full" it does nothing,
-- and gives -1, unless it would free as much as it takes.

-- An announcement has room for this much data at no cost.
local LARGEST_ANNOUNCED = 2048
-- A call's record and its entry take more than this.
local CALL_BYTES = 256
local FIRST_OUTPUT = 5
local id, entry, message, full = unpack(ARGV, 1, FIRST_OUTPUT - 1)
local outputs, size = call("HGET", prefix .. id, "outputs"), 0
for base = FIRST_OUTPUT, #ARGV, 4 do
    size = size + #ARGV[base + 1]
    if outputs and not is_whole(ARGV[base + 2], ARGV[base + 3]) then
        return 0
    end
end
if message == "" and outputs and select(2, string.gsub(outputs, "%S+", "")) * 4 ~= #ARGV - FIRST_OUTPUT + 1 then
    message = "14 " .. id .. " failed: the plan's descriptor is damaged: it has another number of outputs"
end

local function freed_bytes()
    local bytes = CALL_BYTES
    for input, hidden in pairs(examine(id).inputs) do
        if hidden and call("ZCARD", needers(input)) == 1 then
            bytes = bytes + call("HSTRLEN", prefix .. input, "data") + call("HSTRLEN", prefix .. input, "0")
        end
    end
    return bytes
end

-- Gives whether any call needs it.
local function commit(output, descriptor, data, staging, counts)
    local key = prefix .. output
    local left = call("PTTL", key)
    if left == -2 or not is_result(output) then
        return false
    end
    if counts ~= "" then
        call("HSET", prefix .. staging, unpack(call("HGETALL", key)))
        adopt(output, staging, counts, expiry_of(key))
    end
    call("HSET", key, "descriptor", descriptor, "data", data)
    local needed = call("EXISTS", needers(output)) == 1
    if needed and call("HEXISTS", key, "deleted") == 1 then
        return true
    elseif #data <= LARGEST_ANNOUNCED then
        announce(output, left, "descriptor", descriptor, "data", data)
    else
        -- Every release takes an entry of another shape as a cue to look the result up.
        announce(output, left, "ready", "", "descriptor", "", "data", "")
    end
    return needed
end

announcing = full == ""
if not outputs then
    dequeue(entry)
elseif message ~= "" then
    fail(id, message)
elseif full ~= "" and size > freed_bytes() then
    return -1
else
    local base, needed = FIRST_OUTPUT, {}
    for output in words(outputs) do
        needed[#needed + 1] = commit(output, unpack(ARGV, base, base + 3)) and output or nil
        base = base + 4
    end
    remove_call(id)
    for _, output in ipairs(needed) do
        (budget > 0 and wake or schedule_wake)(output)
    end
end
for base = FIRST_OUTPUT, #ARGV, 4 do
    if ARGV[base + 3] ~= "" then
        unstage(ARGV[base + 2])
    end
end
return 1
