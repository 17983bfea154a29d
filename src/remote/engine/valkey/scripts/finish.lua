--# selene: allow(undefined_variable, unused_variable)
-- Ends a call with an error, or with four arguments for each output: its descriptor, its data, the
-- hash that holds its chunks, and their count. Only the first worker to finish changes anything.
local id, entry, message = ARGV[1], ARGV[2], ARGV[3]
local outputs = call("HGET", prefix .. id, "outputs")
for base = 4, #ARGV, 4 do
    if ARGV[base + 2] ~= "" and call("HLEN", prefix .. ARGV[base + 2]) ~= tonumber(ARGV[base + 3]) then
        message = lost(id, "part of a result")
    end
end
if message == "" and outputs and select(2, string.gsub(outputs, "%S+", "")) * 4 ~= #ARGV - 3 then
    message = "14 " .. id .. " failed: the plan's descriptor is damaged: it has another number of outputs"
end

local function commit(output, descriptor, data, chunks)
    local key = prefix .. output
    local left = call("PTTL", key)
    if left == -2 then
        return
    end
    if chunks ~= "" then
        local at = expiry_of(key)
        call("HSET", prefix .. chunks, unpack(call("HGETALL", key)))
        call("RENAME", prefix .. chunks, key)
        expire(key, at)
    end
    call("HSET", key, "descriptor", descriptor, "data", data)
    local waiters = call("ZRANGE", needers(output), "0", "-1")
    -- Only what a call needs can be hidden.
    if #waiters == 0 or call("HEXISTS", key, "deleted") == 0 then
        announce(output, left, "descriptor", descriptor, "data", data)
    end
    for _, waiter in ipairs(waiters) do
        if call("EXISTS", prefix .. waiter) == 1 and call("HINCRBY", prefix .. waiter, "waiting", "-1") == 0 then
            enqueue(waiter)
        end
    end
end

if not outputs then
    dequeue(entry)
elseif message ~= "" then
    fail(id, message)
else
    local base = 4
    for output in words(outputs) do
        commit(output, ARGV[base], ARGV[base + 1], ARGV[base + 2])
        base = base + 4
    end
    remove_call(id)
end
for base = 4, #ARGV, 4 do
    if ARGV[base + 2] ~= "" then
        call("UNLINK", prefix .. ARGV[base + 2])
    end
end
return 1
