--# selene: allow(undefined_variable, unused_variable)
-- Extends to the lease in the first argument the objects after it, and what they wait for.
local at = end_of(ARGV[1])
for position = 2, #ARGV do
    local id = ARGV[position]
    if expire(prefix .. id, at, "GT") == 1 then
        local object = call("HMGET", prefix .. id, "tags", "call")
        enlist_tags(object[1], id, at)
        for sustained in pairs(sustain(object[2] or nil, at, at)) do
            verify(sustained)
        end
    end
end
return 1
