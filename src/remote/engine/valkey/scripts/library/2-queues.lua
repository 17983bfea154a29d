--# selene: allow(undefined_variable, unused_variable)
-- The queues of calls whose inputs are ready. A call with an operand of format 2 has a queue of its
-- own, which workers that cannot read it know nothing of.
--
-- A format's suffix ends the name of its queue, the field that has a call's entry there, that entry,
-- and the name of a worker that reads it. A call on held tensors goes to their worker's own queue, whose
-- suffix is a colon and that worker's name, and which otherwise counts as of format 2.
local FORMAT_1, FORMAT_2 = "", ":2"
local SUFFIXES = { FORMAT_1, FORMAT_2 }
local QUEUE, WORKERS, GROUP = prefix .. "call:queue", prefix .. "call:workers", "workers"
local HOLDERS = prefix .. "call:holders"

local function entry_field(suffix)
    return suffix == FORMAT_1 and "entry" or "entry:2"
end

local function is_format_2(descriptor)
    return descriptor and string.sub(descriptor, 1, 5) == "DLFR\2"
end

-- An entry's queue, its id there, and its suffix.
local function locate(entry)
    local id, suffix = string.match(entry, "^([^:]*)(.*)")
    return QUEUE .. suffix, id, suffix
end

local function open_queue(queue, at)
    call("XGROUP", "CREATE", queue, GROUP, "0", "MKSTREAM")
    expire(queue, at)
end

local function close_unused_queues()
    if call("EXISTS", WORKERS) == 0 then
        for _, suffix in ipairs(SUFFIXES) do
            if call("XLEN", QUEUE .. suffix) == 0 then
                call("DEL", QUEUE .. suffix)
            end
        end
    end
end

-- Adds an entry with these fields, to a queue that then lasts until `at`.
local function append(suffix, at, ...)
    local queue = QUEUE .. suffix
    local id = call("XADD", queue, "NOMKSTREAM", "*", ...)
    if not id then
        open_queue(queue, at)
        return call("XADD", queue, "*", ...) .. suffix
    end
    expire(queue, at, "GT")
    return id .. suffix
end

local function enqueue(id, suffix, at)
    call("HSET", prefix .. id, entry_field(suffix), append(suffix, at, "call", id))
end

local function dequeue(entry)
    local queue, id = locate(entry)
    call("XACK", queue, GROUP, id)
    call("XDEL", queue, id)
end

-- The call that an entry names, unless the entry is gone.
local function call_at(entry)
    local queue, id = locate(entry)
    local found = call("XRANGE", queue, id, id)[1]
    return found and found[2][2]
end

-- Takes a call from the worker that it was delivered to, and queues it again.
local function requeue(entry)
    local id = call_at(entry)
    local at = id and expiry_of(prefix .. id)
    dequeue(entry)
    if at and at > 0 then
        enqueue(id, select(3, locate(entry)), at)
    end
end

-- Queues again the calls that a worker holds, and forgets the worker.
local function relieve(suffix, worker)
    for _, held in ipairs(call("XPENDING", QUEUE .. suffix, GROUP, "-", "+", "1000000", worker)) do
        requeue(held[1] .. suffix)
    end
    call("XGROUP", "DELCONSUMER", QUEUE .. suffix, GROUP, worker)
end
