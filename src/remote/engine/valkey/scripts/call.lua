--# selene: allow(undefined_variable, unused_variable)
-- Records a call, and queues it if its inputs, the first of which is the plan, are ready. Gives the
-- position of an input that is missing, or -1. `queue` is the suffix that it needs whatever its inputs.
-- The further arguments are inputs that come with it, each an id, a descriptor and data.
local LARGEST_CARRIED, LARGEST_IN_BACKLOG = 4096, 256
local id, owner, lifetime, inputs, outputs, queue = unpack(ARGV, 1, 6)
local given = {}
for base = 7, #ARGV, 3 do
    given[ARGV[base]] = { descriptor = ARGV[base + 1], data = ARGV[base + 2] }
end
local operands, descriptors, waiting, suffix, failure = {}, {}, 0, queue, nil
for input in words(inputs) do
    local state, detail, hidden, descriptor = "ready", nil, nil, given[input] and given[input].descriptor
    if not descriptor then
        state, detail, hidden, descriptor = state_of(input)
    end
    if not state or hidden then
        -- An earlier run of this script may have got further.
        return call("EXISTS", prefix .. words(outputs)()) == 1 and -1 or #operands
    elseif state == "failed" then
        failure = detail
    elseif state == "pending" and descriptors[input] == nil then
        waiting = waiting + 1
    elseif suffix == FORMAT_1 and is_format_2(descriptor) then
        suffix = FORMAT_2
    end
    operands[#operands + 1], descriptors[input] = input, descriptor
end

local at = end_of(lifetime)
for output in words(outputs) do
    if call("HSET", prefix .. output, "owner", owner, "call", id) == 0 then
        return -1
    end
    expire(prefix .. output, at)
end
for input, it in pairs(given) do
    call("HSET", prefix .. input, "descriptor", it.descriptor, "data", it.data, "deleted", "1")
    expire(prefix .. input, at)
end
local alone
for position, input in ipairs(operands) do
    local _, only = enlist(needers(input), id, at)
    alone = alone or (position == 1 and only)
end

-- An entry that carries its small inputs saves the worker a round trip. Only a plan's sole call has
-- one, or a call whose inputs all came with it and are tiny, so that a backlog holds few copies.
local function carrying_entry()
    local fields, size = { "call", id, "plan", operands[1] }, 0
    for position = 2, #operands do
        local input = operands[position]
        local data = given[input] and given[input].data or call("HGET", prefix .. input, "data") or ""
        size = size + #descriptors[input] + #data
        if size > (alone and LARGEST_CARRIED or LARGEST_IN_BACKLOG) then
            return nil
        end
        local last = #fields
        fields[last + 1], fields[last + 2], fields[last + 3], fields[last + 4] = input, descriptors[input], "data", data
    end
    return append(suffix, at, unpack(fields))
end

local key, ready = prefix .. id, waiting == 0 and not failure
local entry = ready and (alone or #ARGV == 3 + 3 * #operands) and carrying_entry()
if ready then
    local attempts, field = entry and "1" or "0", entry_field(suffix)
    entry = entry or append(suffix, at, "call", id)
    call("HSET", key, field, entry, "attempts", attempts, "outputs", outputs, "inputs", inputs, "reads", "2")
else
    call("HSET", key, "waiting", countdown(waiting, suffix), "outputs", outputs, "inputs", inputs, "reads", "2")
end
if queue ~= FORMAT_1 then
    call("HSET", key, "queue", queue)
end
expire(key, at)
if failure then
    fail(id, failure)
end
return -1
