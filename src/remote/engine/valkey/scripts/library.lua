--# selene: allow(undefined_variable, unused_variable)
-- What every script starts with. docs/remote-format.md describes the keys.
--
-- KEYS[1] is the location's gate, a key that never exists. It routes the script to the location's
-- shard, and while that slot migrates it has the script refused before anything is done.

local call, prefix = redis.call, string.sub(KEYS[1], 1, -#"gate" - 1)
local QUEUE, WORKERS, GROUP = prefix .. "call:queue", prefix .. "call:workers", "workers"
-- The expiry of what is published.
local FOREVER = 2 ^ 52
-- A result's announcement is needed only by those who were waiting for it.
local ANNOUNCEMENT_MS = 10000

local clock
local function now()
    if not clock then
        local time = call("TIME")
        clock = time[1] * 1000 + math.floor(time[2] / 1000)
    end
    return clock
end

-- Some servers would pass a large number on with an exponent.
local last_number, last_text
local function integer(number)
    if number ~= last_number then
        last_number, last_text = number, string.format("%d", number)
    end
    return last_text
end

local function words(text)
    return string.gmatch(text or "", "%S+")
end

-- A lease of "0" has no end.
local function end_of(lease)
    return lease == "0" and FOREVER or now() + lease
end

-- Negative if the key is missing.
local function expiry_of(key)
    local at = call("PEXPIRETIME", key)
    return at == -1 and FOREVER or at
end

-- A caller may lack the right to write its inputs. Their own leases then have to do.
local function expire(key, at, ...)
    if at >= FOREVER then
        return redis.pcall("PERSIST", key)
    end
    return redis.pcall("PEXPIREAT", key, integer(at), ...)
end

-- An index is a sorted set of ids by expiry, and expires with its last member. This gives that time.
local function fit_index(key)
    local last = tonumber(call("ZRANGE", key, "-1", "-1", "WITHSCORES")[2])
    if last then
        expire(key, last)
        return last > now() and last or nil
    end
end

-- Gives whether the id is alone there.
local function enlist(key, id, at)
    call("ZADD", key, integer(at), id)
    if call("ZCARD", key) == 1 then
        expire(key, at)
        return true
    end
    call("ZREMRANGEBYSCORE", key, "-inf", integer(now()))
    fit_index(key)
end

local function delist(key, id)
    call("ZREM", key, id)
    return fit_index(key)
end

local function enlist_tags(tags, id, at)
    for tag in words(tags) do
        enlist(prefix .. "tag:" .. tag, id, at)
    end
end

-- The index of the calls that need an object.
local function needers(id)
    return prefix .. "call:on:" .. id
end

-- "ready"; "failed" and the error; "pending" and the call; or nothing. Then whether it is hidden,
-- and its descriptor.
local function state_of(id)
    local object = call("HMGET", prefix .. id, "descriptor", "error", "call", "deleted")
    local state = object[1] and "ready" or object[2] and "failed" or object[3] and "pending"
    return state, object[2] or object[3], object[4], object[1]
end

local function open_queue(at)
    call("XGROUP", "CREATE", QUEUE, GROUP, "0", "MKSTREAM")
    expire(QUEUE, at)
end

local function close_queue_if_unused()
    if call("EXISTS", WORKERS) == 0 and call("XLEN", QUEUE) == 0 then
        call("DEL", QUEUE)
    end
end

-- Adds an entry with these fields, to a queue that then lasts until `at`.
local function append(at, ...)
    local entry = call("XADD", QUEUE, "NOMKSTREAM", "*", ...)
    if not entry then
        open_queue(at)
        return call("XADD", QUEUE, "*", ...)
    end
    expire(QUEUE, at, "GT")
    return entry
end

local function enqueue(id)
    call("HSET", prefix .. id, "entry", append(expiry_of(prefix .. id), "call", id))
end

local function dequeue(entry)
    call("XACK", QUEUE, GROUP, entry)
    call("XDEL", QUEUE, entry)
end

local function is_wanted(outputs)
    for output in words(outputs) do
        if call("EXISTS", prefix .. output) == 1 then
            return true
        end
    end
    return false
end

-- Removes a call, the hidden inputs that only it needed, the calls that only they needed, and so on.
local function remove_call(first)
    local calls = { first }
    while #calls > 0 do
        local id = table.remove(calls)
        local record = call("HMGET", prefix .. id, "inputs", "entry", "published")
        call("DEL", prefix .. id)
        if record[2] then
            dequeue(record[2])
        end
        for input in words(record[1]) do
            call("ZREM", needers(input), id)
            local object = call("HMGET", prefix .. input, "deleted", "call")
            -- Otherwise the index only keeps an expiry that is later than it need be.
            local needed_until = (object[1] or record[3]) and fit_index(needers(input))
            if object[1] and needed_until then
                expire(prefix .. input, needed_until)
            elseif object[1] then
                redis.pcall("UNLINK", prefix .. input)
                if object[2] and not is_wanted(call("HGET", prefix .. object[2], "outputs")) then
                    table.insert(calls, object[2])
                end
            end
        end
    end
end

-- Wakes those who wait for a result, whose PTTL is `left`.
local function announce(id, left, ...)
    local key = prefix .. id .. ":done"
    call("XADD", key, "*", ...)
    call("PEXPIRE", key, left >= 0 and left < ANNOUNCEMENT_MS and left or ANNOUNCEMENT_MS)
end

-- Fails a call, and every call that waits for it.
local function fail(first, message)
    local calls = { first }
    while #calls > 0 do
        local id = table.remove(calls)
        for output in words(call("HGET", prefix .. id, "outputs")) do
            local left = call("PTTL", prefix .. output)
            if left ~= -2 then
                call("HSET", prefix .. output, "error", message)
                if call("HEXISTS", prefix .. output, "deleted") == 0 then
                    announce(output, left, "error", message)
                end
                for _, waiter in ipairs(call("ZRANGE", needers(output), "0", "-1")) do
                    table.insert(calls, waiter)
                end
            end
        end
        remove_call(id)
    end
end

-- An error is a status, here DLF_E_REMOTE, and a message.
local function lost(id, what)
    return "14 " .. id .. " failed: " .. what .. " was lost: its owner's lease ended, or the server dropped it"
end

-- Fails a call that can no longer finish, and queues again one that fell out of the queue. It gives
-- a call that this one waits for, if there is one.
local function verify(id)
    local record = call("HMGET", prefix .. id, "inputs", "entry")
    local upstream
    for input in words(record[1]) do
        local state, source = state_of(input)
        if not state or (state == "pending" and call("EXISTS", prefix .. source) == 0) then
            return fail(id, lost(id, "its input " .. input))
        elseif state == "pending" then
            upstream = upstream or source
        end
    end
    if record[2] and #call("XRANGE", QUEUE, record[2], record[2]) == 0 then
        enqueue(id)
    end
    return upstream
end

-- Keeps a call until `at`, with its hidden inputs, their calls, and so on, as those have no owner.
-- It stops at calls that last until `enough`, and gives the set of the others.
local function sustain(first, at, enough)
    local calls, sustained = { first }, {}
    while #calls > 0 do
        local id = table.remove(calls)
        local before = expiry_of(prefix .. id)
        if before > 0 and before < enough and not sustained[id] then
            sustained[id] = true
            if at >= FOREVER then
                call("HSET", prefix .. id, "published", "1")
            end
            expire(prefix .. id, at)
            expire(QUEUE, at, "GT")
            for input in words(call("HGET", prefix .. id, "inputs")) do
                enlist(needers(input), id, at)
                local object = call("HMGET", prefix .. input, "deleted", "call")
                if object[1] then
                    expire(prefix .. input, at, "GT")
                    calls[#calls + 1] = object[2] or nil
                end
            end
        end
    end
    return sustained
end

-- Queues again the calls that a worker holds, and forgets the worker.
local function relieve(worker)
    for _, held in ipairs(call("XPENDING", QUEUE, GROUP, "-", "+", "1000000", worker)) do
        local entry = call("XRANGE", QUEUE, held[1], held[1])[1]
        dequeue(held[1])
        if entry and call("EXISTS", prefix .. entry[2][2]) == 1 then
            enqueue(entry[2][2])
        end
    end
    call("XGROUP", "DELCONSUMER", QUEUE, GROUP, worker)
end
