--# selene: allow(undefined_variable, unused_variable)
-- Gives an object a new owner and lease. Gives 0 if it is gone.
local id, owner, lease = unpack(ARGV)
local state, source, hidden = state_of(id)
if not state or hidden then
    return 0
end
local key, at = prefix .. id, end_of(lease)
call("HSET", key, "owner", owner)
expire(key, at)
enlist_tags(call("HGET", key, "tags"), id, at)
if state == "pending" then
    sustain(source, at, at)
end
return 1
