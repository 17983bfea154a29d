--# selene: allow(undefined_variable, unused_variable)
-- Starts a delivery of a call. Gives the plan's id and each input's id, descriptor and data, or nil
-- if the call is not to be run.
local MOST_ATTEMPTS = 3
local id, entry = unpack(ARGV)
local record = call("HMGET", prefix .. id, "inputs", "outputs", entry_field(select(3, locate(entry))), "version")
if record[3] ~= entry then
    dequeue(entry)
    return false
elseif wanted_until(record[2]) < 0 then
    remove_call(id)
    return false
elseif record[4] and record[4] ~= "1" then
    fail(id, "14 " .. id .. " failed: it has format version " .. record[4] .. ", and this worker reads up to 1")
    return false
elseif call("HINCRBY", prefix .. id, "attempts", "1") > MOST_ATTEMPTS then
    fail(id, "14 " .. id .. " failed: " .. MOST_ATTEMPTS .. " workers in turn died or were cut off while running it")
    return false
end
local job = {}
for input in words(record[1]) do
    local is_plan = #job == 0
    local object = call("HMGET", prefix .. input, "descriptor", is_plan and "owner" or "data")
    if not object[1] then
        fail(id, lost(id, "its input " .. input))
        return false
    end
    table.insert(job, is_plan and input or { input, object[1], object[2] })
end
return job
