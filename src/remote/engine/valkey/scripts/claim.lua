--# selene: allow(undefined_variable, unused_variable)
-- Claims the right to delete an object, for a time. Gives 1 if won, 0 if the object is gone, and
-- -1 while another claim stands. A claim changes nothing else, so its answer may be lost safely.
local id, token, hold = unpack(ARGV)
local state, _, hidden = state_of(id)
if not state or hidden then
    return 0
end
local claim = call("HMGET", prefix .. id, "taker", "taker_until")
if claim[1] and claim[1] ~= token and tonumber(claim[2]) > now() then
    return -1
end
call("HSET", prefix .. id, "taker", token, "taker_until", integer(now() + hold))
return 1
