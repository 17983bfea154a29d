local dlf = require("dlferry")
local ffi = require("ffi")
local support = require("support")

local counting, equal, raises = support.counting, support.equal, support.raises

local function rows_of(path)
  local t = dlf.load(path)
  local rows = t:to_table()
  t:free()
  return rows
end

return function(test)
  test("rows of any strides and dtype are added, and are seen after a flush", function()
    local path = support.path(".npy")
    local log = dlf.appender(path, { 2 }, "int16")
    log:append(counting({ 2, 2 }):select(2, 2)):append({ 4, 5 }):extend(counting({ 2, 2 }, "uint8"))
    equal({ log:count(), log:shape(), log:dtype(), rows_of(path) }, { 4, { 2 }, "int16", {} })
    log:extend({ { 6, 7 } }):flush({ sync = true })
    equal(rows_of(path), { { 1, 3 }, { 4, 5 }, { 0, 1 }, { 2, 3 }, { 6, 7 } })
    log:close()
  end)

  test("a number is a row with no axes, and is not rounded to an integer", function()
    local path = support.path(".npy")
    local log, large = dlf.appender(path, {}, "int64"), ffi.new("int64_t", 2 ^ 53) + 1
    log:append(1):append(large):extend({ 2, 3 })
    raises("0.5", log.append, log, 0.5)
    log:close()
    equal(rows_of(path), { 1, large, 2, 3 })
  end)

  test("a file has one appender at a time, and is continued in its own shape and dtype", function()
    local path = support.path(".npy")
    local first = dlf.appender(path, { 1 }, "float16"):append({ 0.5 })
    raises("another writer", dlf.appender, path)
    first:close()
    first:close()
    raises("the appender has been closed", first.append, first, { 1 })
    raises("float16", dlf.appender, path, { 1 }, "int8")
    local second = dlf.appender(path)
    equal({ second:count(), second:shape(), second:dtype() }, { 1, { 1 }, "float16" })
    raises("[2]", second.append, second, counting({ 2 }))
    raises("dlferry: ", second.append, second, nil)
    second:append({ 2 }):close()
    equal(rows_of(path), { { 0.5 }, { 2 } })
    raises("dtype", dlf.appender, support.path(".npy"), { 1 })
  end)

  test("an appender is flushed when it is collected, and when its state closes", function()
    local path = support.path(".npy")
    dlf.appender(path, {}, "uint8"):append(1)
    support.collect()
    equal(support.subprocess([[kept = require("dlferry").appender((...)):append(2)]], path), "")
    equal(rows_of(path), { 1, 2 })
  end)

  test("a file that was cut short opens and continues for its whole rows on request", function()
    local bytes = dlf.serialize(counting({ 3, 2 }), { format = "npy" }):sub(1, -2)
    local path, whole = support.write(bytes, ".npy"), { whole_rows = true }
    raises("dlferry: ", dlf.load, path)
    raises("dlferry: ", dlf.appender, path)
    equal(dlf.open_bytes(bytes, whole):get():to_table(), { { 0, 1 }, { 2, 3 } })
    dlf.appender(path, nil, nil, whole):append({ 8, 9 }):close()
    equal(rows_of(path), { { 0, 1 }, { 2, 3 }, { 8, 9 } })
  end)
end
