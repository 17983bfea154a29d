--# selene: allow(undefined_variable, unused_variable)
-- Commits an object whose chunks, if it has any, are in place. Gives 0 if some were lost.
local id, owner, tags, lease, chunks, descriptor, data = unpack(ARGV)
local key, part = prefix .. id, prefix .. id .. ":part"
local committed = call("EXISTS", key)
if committed == 1 or call("HLEN", part) ~= tonumber(chunks) then
    call("UNLINK", part)
    return committed
elseif chunks ~= "0" then
    call("RENAME", part, key)
end
local at = end_of(lease)
call("HSET", key, "owner", owner, "tags", tags, "descriptor", descriptor, "data", data)
expire(key, at)
enlist_tags(tags, id, at)
return 1
