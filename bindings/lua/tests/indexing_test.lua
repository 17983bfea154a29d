local dlf = require("dlferry")
local support = require("support")

local counting, equal, raises = support.counting, support.equal, support.raises

local function read(t, key)
  return t[key]
end

local function write(t, key, value)
  t[key] = value
end

return function(test)
  test("an index for every axis reads and writes an element", function()
    local vector, matrix = counting({ 3 }, "int32"), counting({ 2, 3 }, "float16")
    vector[1], vector[-1], vector[require("ffi").new("int64_t", 2)] = 7, 9, 8
    matrix[{ 2, 1 }], matrix[1][-1] = 0.5, 1.5
    equal({ vector:to_table(), matrix:to_table() }, { { 7, 8, 9 }, { { 0, 1, 1.5 }, { 0.5, 4, 5 } } })
    equal({ vector[2], vector[{ -3 }], matrix[{ 2, -1 }], matrix[2][2] }, { 8, 7, 5, 4 })
  end)

  test("false, a 0-d tensor's value and a packed element are elements like any other", function()
    local flags, scalar, packed = dlf.from_table({ true, true }), dlf.zeros({}), dlf.zeros({ 2, 3 }, "int4")
    flags[2], scalar[{}], packed[{ 2, 1 }] = false, 3, -2
    equal({ flags[1], flags[2], scalar[{}], packed[{ 2, 1 }], packed[{ 1, 3 }] }, { true, false, 3, -2, 0 })
  end)

  test("fewer indices, or ranges, give a view", function()
    local t = counting({ 3, 4 }, "int32")
    equal(t[2]:to_table(), { 4, 5, 6, 7 })
    equal(t[{ {}, -1 }]:to_table(), { 3, 7, 11 })
    equal(t[{ { 2, -1 }, { 2 } }]:to_table(), { { 5 }, { 9 } })
    equal(t:slice(2, nil, nil, -1)[{ 3, { 2, 3 } }]:to_table(), { 10, 9 })
    equal({ t[{}]:shape(), t[{ 2 }]:same_storage(t) }, { { 3, 4 }, true })
    equal(dlf.zeros({ 2, 0 })[{ 2, {} }]:shape(), { 0 })
  end)

  test("a number fills what is selected, and a tensor is copied there", function()
    local t = dlf.zeros({ 3, 3 }, "int32")
    t[1] = 1
    t[2] = dlf.from_table({ 4, 5, 6 })
    t[3] = t[2]
    t[{ { 2, 3 }, { 1, 2 } }] = dlf.from_table({ 8, 9 })
    t[{ 1, 2 }] = dlf.from_table({ 2 })
    equal(t:to_table(), { { 1, 2, 1 }, { 8, 9, 6 }, { 8, 9, 6 } })
    t[{ {}, { 3 } }] = t[{ {}, 2 }]
    t[{ 1, { 2, 3 } }] = t[{ 1, { 1, 2 } }]
    equal(t:to_table(), { { 1, 1, 2 }, { 8, 9, 9 }, { 8, 9, 9 } })
  end)

  test("a bad index is an error that names it, to read and to write", function()
    local t = counting({ 2, 3 }, "int32")
    for key, message in pairs({
      [0] = "index 1 is 0; it must be from 1 to 2",
      [1.5] = "index 1 is 1.5",
      [true] = "the index is true",
      [dlf.zeros({ 2, 3 }, "bool")] = "a plain list of numbers and ranges",
      [{ 1, 4 }] = "index 2 is 4",
      [{ 1, "2" }] = 'index 2 is "2"',
      [{ [2] = 1 }] = "the index has an entry at index 2",
      [{ row = 1 }] = 'the index has the key "row"',
      [{ 1, 1, 1 }] = "at most 2 indices, not 3",
      [{ 1, { 2, 4 } }] = "the end of index 2 is 4",
      [{ 1, { 3, 2 } }] = "index 2 ends at 2, before its start at 3",
      [{ { 1, 2, 1 } }] = "index 1 has 3 entries",
    }) do
      raises(message, read, t, key)
      raises(message, write, t, key, 9)
    end
    equal(t:to_table(), { { 0, 1, 2 }, { 3, 4, 5 } })
  end)

  test("a write that cannot be made is an error, and changes nothing", function()
    local t = counting({ 2, 3 }, "uint8")
    for _, key in ipairs({ 1, { 1, 1 } }) do
      raises("does not fit uint8", write, t, key, 256)
      raises("the value is nil", write, t, key, nil)
      raises("the value is a table", write, t, key, { 1, 2, 3 })
      raises("broadcast", write, t, key, dlf.zeros({ 2 }))
      raises("read-only", write, t:read_only(), key, 1)
    end
    equal(t:to_table(), { { 0, 1, 2 }, { 3, 4, 5 } })
    t:free()
    raises("has been freed", read, t, 1)
    raises("has been freed", write, t, 1, 0)
  end)

  test("a write leaves no view behind to keep the memory", function()
    local released = 0
    local t = dlf.wrap(require("ffi").new("double[4]"), { 2, 2 }, "float64", {
      release = function()
        released = released + 1
      end,
    })
    t[1] = 1
    raises("the value is nil", write, t, 2, nil)
    t:free()
    equal(released, 1)
  end)

  test("a string is a field of the program's own", function()
    local t = dlf.zeros({ 2 })
    t.label, t["1"] = "bias", 5
    equal({ t.label, t["1"], t.missing == nil, t:to_table() }, { "bias", 5, true, { 0, 0 } })
  end)

  test("a Torch7 tensor can be assigned", function()
    local t, row = dlf.zeros({ 2, 2 }), support.torch().range(1, 2)
    t[2] = row
    equal({ t:to_table(), row:resize(100):size(1) }, { { { 0, 0 }, { 1, 2 } }, 100 })
  end)

  test("size without an axis is the shape", function()
    equal(dlf.zeros({ 2, 3 }):size(), { 2, 3 })
  end)

  test("once tensors are userdata, # gives the shape", function()
    local printed = support.subprocess([[
      local dlf = require("dlferry")
      local early = dlf.zeros({ 3 })
      dlf.use_userdata()
      local t = dlf.zeros({ 2, 3 })
      t[2], t.me = early:fill(4), t
      collectgarbage()
      io.write(table.concat(#t, "x"), " ", (#t[1])[1], " ", type(t), " ", t.me[{ 2, 3 }])
    ]])
    equal(printed, "2x3 3 userdata 4")
    equal(type(dlf.zeros({ 1 })), os.getenv("USERDATA") and "userdata" or "table")
  end)

  test("a bundle's members are its fields, and hide nothing of its own", function()
    local one = dlf.from_table({ 1 })
    local members = { weight = one, ["a.b"] = one, count = one, _from_store = one }
    local bundle = dlf.open_bytes(dlf.serialize(members, { format = "npz" }))
    equal({ bundle.weight:to_table(), bundle["a.b"][1], bundle:count(), bundle:stored() }, { { 1 }, 1, 4 })
    equal(bundle.missing or bundle[1] or bundle["weight\0"], nil)
    local names = {}
    for name, member in getmetatable(bundle).__pairs(bundle) do
      names[name] = member[1]
    end
    equal(names, { weight = 1, ["a.b"] = 1, count = 1, _from_store = 1 })
    bundle:close()
    equal(bundle.weight, nil)
  end)

  test("a tensor is not taken for a list", function()
    local t = dlf.from_table({ 2, 3 })
    raises("it must be a list of integers", dlf.zeros, t)
    raises("it must be a real number", dlf.from_table, { t, t })
  end)

  test("assigning data to a store or a bundle sets a field, with a warning", function()
    local printed = support.subprocess([[
      local dlf = require("dlferry")
      local t, store = dlf.zeros({ 1 }), dlf.store()
      store:put("pair", { a = t })
      local bundle = store:get("pair")
      store.label, store.frame, bundle[1] = "mine", t, 2
      assert(store.label == "mine" and store.frame == t and bundle[1] == 2)
    ]])
    equal(select(2, printed:gsub("dlferry: warning: ", "")), 2, printed)
    assert(printed:find('["frame"] only sets a field of the Lua object; use store:put', 1, true), printed)
  end)
end
