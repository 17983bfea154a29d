-- Commits an object whose chunks, if it has any, are in place. Gives 0 if some were lost.
local id, owner, tags, lease, chunks, descriptor, data = unpack(ARGV)
local key = prefix .. id
if call("HEXISTS", key, "descriptor") == 1 then
    return 1
elseif call("HLEN", key) ~= tonumber(chunks) then
    call("UNLINK", key)
    return 0
end
local at = end_of(lease)
call("HSET", key, "owner", owner, "tags", tags, "descriptor", descriptor, "data", data)
expire(key, at)
enlist_tags(tags, id, at)
return 1
