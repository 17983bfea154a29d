--# selene: allow(undefined_variable, unused_variable)
-- For each id after the first argument: nil, or owner, tags, published, descriptor, data, error, service
-- and a call to review. The first is "data" to have small objects' data too, or "list" to check no call.
--
-- It only reads, so that it works on a replica, and on a server that refuses writes.
local UNSERVED, SERVED, SERVED_IN_FORMAT_1 = 0, 1, 2
local mode, records = ARGV[1], {}

local function service(suffix)
    if suffix == FORMAT_1 then
        return call("EXISTS", WORKERS) == 1 and SERVED or UNSERVED
    end
    local workers = call("ZRANGEBYSCORE", WORKERS, integer(now()), "+inf")
    for _, worker in ipairs(workers) do
        if string.sub(":" .. worker, -#suffix) == suffix then
            return SERVED
        end
    end
    return #workers > 0 and suffix == FORMAT_2 and SERVED_IN_FORMAT_1 or UNSERVED
end

-- Follows a call up its chain. Gives why it cannot finish, its service, and a call that needs a review.
local function check(id)
    local suffix = FORMAT_1
    while id and mode ~= "list" and budget > 0 do
        local it = examine(id)
        suffix = it.suffix == FORMAT_1 and suffix or it.suffix
        if not it.outputs then
            return lost(id, "its record")
        elseif it.failure or it.is_overdue then
            return it.failure, service(suffix), id
        end
        id = it.upstream
    end
    return nil, service(suffix)
end

for position = 2, #ARGV do
    local id = ARGV[position]
    local key = prefix .. id
    local state, failure, hidden, descriptor, source = state_of(id)
    local record = false
    if state and not hidden then
        local served, suspect = SERVED, nil
        if state == "pending" then
            -- Someone who may not read calls can still wait.
            local found = { pcall(check, source) }
            if found[1] then
                failure, served, suspect = unpack(found, 2, 4)
            end
        end
        local owner, tags = unpack(call("HMGET", key, "owner", "tags"))
        record = {
            owner,
            tags,
            expiry_of(key) >= FOREVER,
            descriptor,
            mode == "data" and call("HGET", key, "data"),
            failure or false,
            served or SERVED,
            suspect or false,
        }
    end
    records[position - 1] = record
end
return records
