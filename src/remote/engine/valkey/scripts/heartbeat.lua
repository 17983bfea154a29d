--# selene: allow(undefined_variable, unused_variable)
-- Renews a worker, and takes back the calls of workers whose leases have ended; with "recover", its
-- own too. Gives whether the call that it is running is still wanted.
local worker, lease, running, recover = unpack(ARGV)
local at = end_of(lease)
enlist(WORKERS, worker, at)
local before = expiry_of(QUEUE)
if before < 0 then
    open_queue(at)
elseif before < at or (before >= FOREVER and call("XLEN", QUEUE) == 0) then
    expire(QUEUE, at)
end
for _, consumer in ipairs(call("XINFO", "CONSUMERS", QUEUE, GROUP)) do
    local name = consumer[2]
    if not call("ZSCORE", WORKERS, name) or (name == worker and recover == "recover") then
        relieve(name)
    end
end
return running == "" and 1 or call("EXISTS", prefix .. running)
