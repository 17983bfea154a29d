--# selene: allow(undefined_variable, unused_variable)
-- Deletes objects, or hides those that calls still need. Gives how many there were.
local count, cancelled = 0, false
for _, id in ipairs(ARGV) do
    local key = prefix .. id
    local object = call("HMGET", key, "deleted", "tags", "call")
    local hidden, tags, source = object[1], object[2], object[3]
    local needed_until = not hidden and expiry_of(needers(id))
    if needed_until and needed_until > 0 and call("EXISTS", key) == 1 then
        count = count + 1
        call("HSET", key, "deleted", "1", "tags", "")
        call("UNLINK", key .. ":done")
        expire(key, needed_until)
        if source then
            -- Half the time left reaches the next renewal. Asking for all of it would walk a long
            -- chain once for each of its links.
            local enough = needed_until >= FOREVER and FOREVER or (now() + needed_until) / 2
            sustain(source, needed_until, enough)
        end
    elseif needed_until then
        count = count + math.min(1, call("UNLINK", key, key .. ":done", key .. ":part"))
        local outputs = source and call("HGET", prefix .. source, "outputs")
        if outputs and not is_wanted(outputs) then
            remove_call(source)
            cancelled = true
        end
    end
    for tag in words(tags) do
        delist(prefix .. "tag:" .. tag, id)
    end
end
if cancelled then
    close_queue_if_unused()
end
return count
