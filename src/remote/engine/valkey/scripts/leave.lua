--# selene: allow(undefined_variable, unused_variable)
-- Forgets a worker that has stopped.
delist(WORKERS, ARGV[1])
delist(HOLDERS, ARGV[1])
call("DEL", QUEUE .. ":" .. ARGV[1])
for _, suffix in ipairs(SUFFIXES) do
    if call("EXISTS", QUEUE .. suffix) == 1 then
        relieve(suffix, ARGV[1])
    end
end
close_unused_queues()
return 1
