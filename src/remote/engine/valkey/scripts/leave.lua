--# selene: allow(undefined_variable, unused_variable)
-- Forgets a worker that has stopped.
delist(WORKERS, ARGV[1])
if call("EXISTS", QUEUE) == 1 then
    relieve(ARGV[1])
    close_queue_if_unused()
end
return 1
