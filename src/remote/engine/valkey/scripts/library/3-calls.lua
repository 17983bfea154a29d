--# selene: allow(undefined_variable, unused_variable)
-- Calls. What happens to one concerns its neighbours, and theirs, along a chain of any length. So no
-- function here goes beyond one call. It leaves a chore for each neighbour, and a chore looks at how
-- things stand, so it may be done late, twice, or by another client.

-- A result's announcement is only for those who were waiting for it, or called for it just now.
local ANNOUNCEMENT_MS = 1000
local WAKES_AT_ONCE = 16
local LONG_BACKLOG = 2048

-- Each announcement takes 4 KiB for a moment. Without one, a waiter finds out when it next looks.
local announcing = true
-- The index of chores, once this script has a part in them.
local chores

-- Those who may write only calls have an index of their own, since they would leave others' half done.
local function take_up_chores()
    if not chores then
        chores = prefix .. "chores"
        chores = redis.acl_check_cmd("DEL", chores) and chores or prefix .. "call:chores"
    end
    return chores
end

-- Has a call reviewed, if it exists. `at` is the time until which it may now be wanted.
local function schedule(id, at)
    local before = id and expiry_of(prefix .. id)
    if before and before > 0 then
        call("ZADD", take_up_chores(), "GT", integer(math.max(before, at or 0)), id)
    end
end

-- Has the calls that need an object reviewed, from the one after this time and id on.
local function schedule_wake(object, at, id)
    local last = expiry_of(needers(object))
    if last > 0 then
        call("ZADD", take_up_chores(), integer(last), table.concat({ object, at, id }, " "))
    end
end

-- Wakes those who wait for a result, whose PTTL is `left`.
local function announce(id, left, ...)
    if announcing then
        local key = prefix .. id .. ":done"
        call("XADD", key, "*", ...)
        call("PEXPIRE", key, left >= 0 and left < ANNOUNCEMENT_MS and left or ANNOUNCEMENT_MS)
    end
end

-- Whoever may call may write a call's record, and must not have a worker change another kind of key for it.
local function is_result(id)
    return string.sub(id, 1, #"result:") == "result:"
end

-- When the last of a call's results expires. Negative if nobody wants any.
local function wanted_until(outputs)
    local at = -1
    for output in words(outputs) do
        at = math.max(at, expiry_of(prefix .. output))
    end
    return at
end

-- Removes a call, and the hidden inputs that only it needed.
local function remove_call(id)
    local record = call("HMGET", prefix .. id, "inputs", "entry", "entry:2", "published")
    call("DEL", prefix .. id)
    if record[2] or record[3] then
        dequeue(record[2] or record[3])
    end
    for input in words(record[1]) do
        call("ZREM", needers(input), id)
        local hidden, source = unpack(call("HMGET", prefix .. input, "deleted", "call"))
        -- Otherwise the index only keeps an expiry that is later than it need be.
        local needed_until = (hidden or record[4]) and fit_index(needers(input))
        if hidden and not needed_until then
            redis.pcall("UNLINK", prefix .. input)
            schedule(source)
        elseif hidden and record[4] then
            expire(prefix .. input, needed_until)
            schedule(source)
        end
    end
end

-- An error is a status, here DLF_E_REMOTE, and a message.
local function lost(id, what)
    return "14 " .. id .. " failed: " .. what .. " was lost: its owner's lease ended, or the server dropped it"
end

local function fail(id, message)
    for output in words(call("HGET", prefix .. id, "outputs")) do
        local left = call("PTTL", prefix .. output)
        if left ~= -2 and is_result(output) then
            call("HSET", prefix .. output, "error", message)
            if call("HEXISTS", prefix .. output, "deleted") == 0 then
                announce(output, left, "error", message)
            end
            schedule_wake(output)
        end
    end
    remove_call(id)
end

-- How a call stands, found by reading alone.
local function examine(id)
    local record = call("HMGET", prefix .. id, "inputs", "outputs", "entry", "entry:2", "waiting", "holder", "queue")
    local it = {
        id = id,
        plan = words(record[1])(),
        outputs = record[2],
        entry = record[3] or record[4],
        recorded_waiting = tonumber(record[5]),
        is_holder = record[6],
        -- Each distinct input, with its source if it is hidden, or true if it has none.
        inputs = {},
        waiting = 0,
        suffix = record[7] or FORMAT_1,
    }
    for input in words(record[1]) do
        if it.inputs[input] == nil then
            local state, failure, hidden, descriptor, source = state_of(input)
            it.inputs[input] = hidden and (source or true)
            if not state or (state == "pending" and call("EXISTS", prefix .. source) == 0) then
                it.failure = lost(id, "its input " .. input)
            elseif state == "failed" then
                it.failure = failure
            elseif state == "pending" then
                it.waiting, it.upstream = it.waiting + 1, it.upstream or source
            elseif it.suffix == FORMAT_1 and is_format_2(descriptor) then
                it.suffix = FORMAT_2
            end
        end
    end
    it.is_overdue = it.outputs and it.waiting == 0 and not it.is_holder and not (it.entry and call_at(it.entry))
    return it
end

-- What a call's `waiting` field says. Workers of format 1 count it down, and queue the call at 0.
local function countdown(waiting, suffix)
    return suffix == FORMAT_1 and waiting or waiting + 1
end

-- Moves a call's expiry, and that of its hidden inputs, which have no owner to renew them.
local function keep(it, before, at)
    expire(prefix .. it.id, at)
    if at >= FOREVER then
        call("HSET", prefix .. it.id, "published", "1")
    end
    if it.entry then
        expire(locate(it.entry), at, "GT")
    end
    for input, hidden in pairs(it.inputs) do
        if at > before then
            prolong(needers(input), it.id, at)
            if hidden then
                expire(prefix .. input, at, "GT")
            end
        else
            local needed_until = enlist(needers(input), it.id, at)
            if hidden then
                expire(prefix .. input, needed_until)
            end
        end
        if hidden and hidden ~= true then
            schedule(hidden, at)
        end
    end
end

-- A renewal walks a whole chain. So where a plan has a long backlog, its calls' times are rounded up, by about a
-- millisecond for each call, and the walks take a fixed share of the server's time however long that grows.
local function coarse(at, plan)
    local backlog = at < FOREVER and plan and call("ZCARD", needers(plan)) or 0
    local step = backlog < LONG_BACKLOG and 1 or 2 ^ math.ceil(math.log(backlog) / math.log(2))
    return math.ceil(at / step) * step
end

-- Brings a call into line with its inputs and its results.
local function review(id)
    local it = examine(id)
    if not it.outputs then
        return
    end
    local at = wanted_until(it.outputs)
    if at < 0 then
        remove_call(id)
        return close_unused_queues()
    elseif it.failure and it.is_holder then
        if call("HGET", prefix .. it.outputs, "call") == id then
            call("UNLINK", prefix .. it.outputs)
        end
        return remove_call(id)
    elseif it.failure then
        return fail(id, it.failure)
    end
    -- To shorten one lease to another would walk a chain for little gain.
    local before = expiry_of(prefix .. id)
    if at > before or (at < FOREVER and before >= FOREVER) then
        at = coarse(at, it.plan)
        keep(it, before, at)
    end
    if it.is_overdue then
        enqueue(id, it.suffix, at)
    elseif it.waiting > 0 and countdown(it.waiting, it.suffix) ~= it.recorded_waiting then
        call("HSET", prefix .. id, "waiting", countdown(it.waiting, it.suffix))
    end
end

-- Reviews the calls that need an object, oldest first, from the one after this time and id on.
local function wake(object, at, id)
    local index, first = needers(object), 0
    if id then
        -- That call may have gone or been renewed, so a marker finds where it was.
        local marker = id .. "!"
        call("ZADD", index, at, marker)
        first = call("ZRANK", index, marker)
        call("ZREM", index, marker)
    end
    local page = call("ZRANGE", index, first, first + WAKES_AT_ONCE - 1, "WITHSCORES")
    for position = 1, #page, 2 do
        if position == 2 * WAKES_AT_ONCE - 1 or budget <= 0 then
            schedule_wake(object, page[position + 1], page[position])
            return review(page[position])
        end
        review(page[position])
    end
end

local function do_chore(first, ...)
    return (string.sub(first, 1, 5) == "call:" and review or wake)(first, ...)
end

-- What every script ends with. Gives 1 if chores are left for another.
local function do_chores()
    while chores do
        if budget <= 0 then
            return fit_index(chores) and 1 or 0
        end
        -- The latest time goes first, so the others stop where it has been: a chain is walked once.
        local chore = call("ZPOPMAX", chores)[1]
        if not chore then
            break
        end
        -- A damaged key must not fail whoever came across it.
        local next_word = words(chore)
        pcall(do_chore, next_word(), next_word(), (next_word()))
    end
    return 0
end
