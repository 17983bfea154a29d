--# selene: allow(undefined_variable, unused_variable)
-- Says what a worker holds, whatever was there before. After the owner and the lifetime come an id, tags and
-- a descriptor for each tensor. With no lifetime it removes them, and the calls that need them fail. Gives how
-- many it got to.
local owner, lifetime, count = ARGV[1], ARGV[2], 0
while ARGV[3 + 3 * count] and budget > 0 do
    local id, tags, descriptor = unpack(ARGV, 3 + 3 * count, 5 + 3 * count)
    local key, at = prefix .. id, lifetime ~= "" and end_of(lifetime)
    call("UNLINK", key)
    if at then
        call("HSET", key, "owner", owner, "tags", tags, "descriptor", descriptor)
        expire(key, at)
    else
        schedule_wake(id)
    end
    for tag in words(tags) do
        (at and enlist or delist)(tagged(tag), id, at)
    end
    count = count + 1
end
return count
