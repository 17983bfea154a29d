--# selene: allow(undefined_variable, unused_variable)
-- Renews a worker, and takes back the calls of workers whose leases have ended. With "recover" it takes
-- back its own too, and the chores of any that died. Gives whether the call that it is running is still
-- wanted, and for a worker that "holds" tensors, whether one that holds none serves too.
local worker, lease, running, recover, holds = unpack(ARGV)
local at = end_of(lease)
enlist(WORKERS, worker, at)
if call("EXISTS", QUEUE) == 0 then
    open_queue(QUEUE, at)
end
local suffixes, has_other = SUFFIXES, false
if holds ~= "" then
    enlist(HOLDERS, worker, at)
    suffixes = { FORMAT_1, FORMAT_2, ":" .. worker }
    if call("EXISTS", QUEUE .. suffixes[3]) == 0 then
        open_queue(QUEUE .. suffixes[3], at)
    end
    for _, other in ipairs(call("ZRANGEBYSCORE", WORKERS, integer(now()), "+inf")) do
        has_other = has_other or not call("ZSCORE", HOLDERS, other)
    end
end
for _, suffix in ipairs(suffixes) do
    local queue = QUEUE .. suffix
    local before = expiry_of(queue)
    if before > 0 then
        if before < at or (before >= FOREVER and call("XLEN", queue) == 0) then
            expire(queue, at)
        end
        for _, consumer in ipairs(call("XINFO", "CONSUMERS", queue, GROUP)) do
            local name = consumer[2]
            if not call("ZSCORE", WORKERS, name) or (name == worker and recover == "recover") then
                relieve(suffix, name)
            end
        end
    end
end
if recover == "recover" then
    take_up_chores()
end
return { running == "" and 1 or call("EXISTS", prefix .. running), has_other and 1 or 0 }
