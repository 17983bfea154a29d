--# selene: allow(undefined_variable, unused_variable)
-- For each id after the first argument: nil, or owner, tags, published, descriptor, data, error and
-- served. The first is "data" to have small objects' data too, or "list" to check no call.
local MOST_CALLS_CHECKED = 256
local mode, records = ARGV[1], {}

local function check(id)
    for _ = 1, MOST_CALLS_CHECKED do
        id = id and verify(id)
    end
end

for position = 2, #ARGV do
    local id = ARGV[position]
    local key = prefix .. id
    local state, detail, hidden = state_of(id)
    if state == "pending" and mode ~= "list" then
        -- Someone who may only read can still wait.
        pcall(check, detail)
        state, detail = state_of(id)
        if state == "pending" and redis.pcall("EXISTS", prefix .. detail) == 0 then
            state, detail = "failed", lost(detail, "its record")
        end
    end
    local record = false
    if state and not hidden then
        local object = call("HMGET", key, "owner", "tags", "descriptor")
        record = {
            object[1],
            object[2],
            expiry_of(key) >= FOREVER,
            object[3],
            mode == "data" and call("HGET", key, "data"),
            state == "failed" and detail,
            state == "pending" and redis.pcall("EXISTS", WORKERS) ~= 0,
        }
    end
    records[position - 1] = record
end
return records
