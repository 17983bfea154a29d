--# selene: allow(undefined_variable, unused_variable)
-- Records a call, and queues it if its inputs, the first of which is the plan, are ready. Gives the
-- position of an input that is missing, or -1.
local id, owner, lease, inputs, outputs = unpack(ARGV)
if call("EXISTS", prefix .. words(outputs)()) == 1 then
    return -1
end
local position, seen, waiting, failure = 0, {}, 0, nil
for input in words(inputs) do
    local state, detail, hidden = state_of(input)
    if not state or hidden then
        return position
    elseif state == "failed" then
        failure = detail
    elseif state == "pending" and not seen[input] then
        waiting = waiting + 1
    end
    seen[input] = true
    position = position + 1
end
local at = end_of(lease)
for output in words(outputs) do
    call("HSET", prefix .. output, "owner", owner, "call", id)
    expire(prefix .. output, at)
end
call("HSET", prefix .. id, "inputs", inputs, "outputs", outputs, "waiting", waiting)
expire(prefix .. id, at)
for input in pairs(seen) do
    enlist(needers(input), id, at)
end
if failure then
    fail(id, failure)
elseif waiting == 0 then
    enqueue(id, at)
end
return -1
