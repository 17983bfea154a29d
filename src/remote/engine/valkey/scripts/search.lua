--# selene: allow(undefined_variable, unused_variable)
-- A cursor, and ids: those that have all the tags after the cursor, or with none, a page of all.
if #ARGV > 1 then
    local indexes = {}
    for position = 2, #ARGV do
        table.insert(indexes, prefix .. "tag:" .. ARGV[position])
    end
    return { "0", call("ZINTER", #indexes, unpack(indexes)) }
end
local page = call("SCAN", ARGV[1], "MATCH", prefix .. "*", "COUNT", "1000")
for position, key in ipairs(page[2]) do
    page[2][position] = string.sub(key, #prefix + 1)
end
return page
