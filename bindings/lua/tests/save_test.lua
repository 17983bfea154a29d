local dlf = require("dlferry")
local ffi = require("ffi")
local support = require("support")

local counting, equal, raises = support.counting, support.equal, support.raises

local function contents(tensors)
  local result = {}
  for name, t in pairs(tensors) do
    result[name] = { t:dtype(), t:to_table() }
  end
  return result
end

local function inside(t, text)
  local offset = t:address() - tonumber(ffi.cast("uintptr_t", ffi.cast("const char *", text)))
  return offset >= 0 and offset < #text
end

local function samples()
  return {
    ["layer.0/é"] = counting({ 2, 3 }, "float16"):transpose(1, 2),
    reversed = counting({ 4 }, "int64"):slice(1, nil, nil, -1),
  }
end

return function(test)
  for _, format in ipairs({ "npz", "safetensors", "t7" }) do
    test("named tensors of any strides round-trip as " .. format, function()
      local path, expected = support.path("." .. format:upper()), contents(samples())
      dlf.save(path, samples())
      equal(contents(dlf.load(path)), expected)
      equal(contents(dlf.deserialize(dlf.serialize(samples(), { format = format }))), expected)
      equal(dlf.open_bytes(support.read(path)):get("reversed"):to_table(), { 3, 2, 1, 0 })
    end)

    test("metadata is kept in " .. format, function()
      local path = support.path()
      dlf.save(path, samples(), { format = format, metadata = { note = 'a "b"\né' }, sync = false })
      equal(dlf.open(path):metadata().note, 'a "b"\né')
    end)
  end

  test("a class keeps its version and its form, and neither shows among its fields", function()
    local model = dlf.load(support.data .. "/t7/multi_gpu.t7")
    local parallel = model.modules[1]
    equal({ dlf.class_of(parallel), parallel.gpuAssignments }, { "nn.DataParallelTable", { 1, 2 } })
    assert(parallel.__version__ == nil)
    local saved = dlf.serialize(model)
    assert(saved:find("V 3....nn%.DataParallelTable") and saved:find("V 2....nn%.GradientReversal"))
    equal(dlf.deserialize(saved).modules[2].modules[1].bias:to_table(), { -2, -2 })

    local back = dlf.deserialize(dlf.serialize(dlf.load(support.data .. "/t7/tds.t7")))
    equal({ dlf.class_of(back.words), back.words.__version__, back.list[1] }, { "tds.Hash", 2, "cat" })
  end)

  test("one tensor round-trips as npy", function()
    local path, t = support.path(".npy"), dlf.from_table({ true, false })
    dlf.save(path, t)
    equal({ support.read(path):sub(2, 6), dlf.load(path):to_table() }, { "NUMPY", { true, false } })
    equal(dlf.serialize(t, { format = "npy" }), support.read(path))
    raises("one tensor", dlf.save, path, samples())
  end)

  test("compression, sharding and overwriting are options", function()
    local zeros = { x = dlf.zeros({ 10000 }) }
    assert(#dlf.serialize(zeros, { format = "npz", compress = true }) < 2000)
    local path = support.path(".safetensors")
    dlf.save(path, samples(), { shard_bytes = 16 })
    assert(support.read(path .. ".index.json"):find("00002"))
    equal(contents(dlf.load(path)), contents(samples()))
    for _, suffix in ipairs({ ".npz", ".t7" }) do
      path = support.write("old", suffix)
      raises("exists", dlf.save, path, zeros, { overwrite = false })
      equal(support.read(path), "old")
    end
    raises('no option "shard_bytes"', dlf.serialize, zeros, { shard_bytes = 1 })
    raises("hdf5", dlf.serialize, zeros, { format = "hdf5" })
  end)

  for _, format in ipairs({ "npz", "safetensors", "t7" }) do
    test("a floating-point dtype spares integers, unless all are cast, in " .. format, function()
      local path, expected = support.path("." .. format), contents(samples())
      dlf.save(path, samples(), { dtype = "float32", sync = false })
      expected["layer.0/é"][1] = "float32"
      equal(contents(dlf.load(path)), expected)
      local bytes = dlf.serialize(samples(), { format = format, dtype = "float32", cast_all = true })
      expected.reversed[1] = "float32"
      equal(contents(dlf.deserialize(bytes)), expected)
    end)

    test("an opened file's metadata is kept under the new in " .. format, function()
      local old = dlf.open_bytes(dlf.serialize(samples(), { format = "npz", metadata = { a = "1", b = "1" } }))
      local function saved(metadata)
        return dlf.open_bytes(dlf.serialize(samples(), { format = format, keep_metadata = old, metadata = metadata }))
      end
      equal(saved():metadata(), { a = "1", b = "1" })
      equal(saved({ b = "2" }):metadata(), { a = "1", b = "2" })
      raises("keep_metadata is true; it must be a bundle", dlf.serialize, samples(), { keep_metadata = true })
    end)
  end

  test("a dtype never changes the form of a .t7 file", function()
    local half, single, cast = counting({ 2 }, "bfloat16"), counting({ 2 }, "float32"), { dtype = "float32" }
    equal(dlf.serialize(half, cast), dlf.serialize(single))
    equal(dlf.serialize({ ["a.b"] = half }, cast), dlf.serialize({ ["a.b"] = single }))
    for _, value in ipairs({ { half }, { a = { b = half } }, { w = half, epoch = 1 }, 5 }) do
      raises("in t7, dtype is for a tensor or", dlf.serialize, value, cast)
    end
    local tree = dlf.deserialize(dlf.serialize({ { half }, 3 }, { dtype = "float32", metadata = {} }))
    equal({ tree[1][1]:dtype(), tree[2] }, { "float32", 3 })
  end)

  test("a shard's size may be text", function()
    local path = support.path(".safetensors")
    dlf.save(path, { a = counting({ 100 }), b = counting({ 100 }) }, { shard_bytes = "1kB", sync = false })
    assert(support.read(path .. ".index.json"):find("00002-of-00002", 1, true))
    raises("expected a size", dlf.save, path, samples(), { shard_bytes = "lots" })
  end)

  test("the raw format is asked for by name, and has only the elements", function()
    local path, t = support.path(".raw"), counting({ 2, 2 }, "int32"):transpose(1, 2)
    dlf.save(path, t, { format = "raw", dtype = "uint8", sync = false })
    equal({ support.read(path), #dlf.serialize(t, { format = "raw" }) }, { "\0\2\1\3", 16 })
    dlf.save(path, t, { sync = false })
    equal(support.read(path), dlf.serialize(t))
    raises("one tensor", dlf.serialize, samples(), { format = "raw" })
    raises("metadata", dlf.serialize, t, { format = "raw", metadata = { a = "1" } })
  end)

  test("a refused save says where, and leaves the old file", function()
    local path, freed = support.write("old", ".t7"), dlf.zeros({ 1 })
    freed:free()
    raises("value.a[2] is a function", dlf.save, path, { a = { 1, print } })
    raises('value["a b"] has been freed', dlf.save, path, { ["a b"] = freed })
    raises("value[a key] is a userdata", dlf.save, path, { [io.stdout] = 1 })
    raises("value.a.mask: t7 cannot hold bool", dlf.save, path, { a = { mask = dlf.zeros({ 1 }, "bool") } })
    raises("value.a is a function", dlf.save, path, { a = print }, { format = "npz" })
    raises("value[a key]: text is not UTF-8", dlf.save, path, { ["\255"] = dlf.zeros({ 1 }) }, { format = "npz" })
    equal(support.read(path), "old")
  end)

  test("a file can be saved over while it is viewed", function()
    local path = support.path(".t7")
    dlf.save(path, counting({ 3 }))
    local view = dlf.load(path, { copy = false })
    dlf.save(path, view:slice(1, nil, nil, -1))
    equal({ view:origin(), view:to_table(), dlf.load(path):to_table() }, { "mapped", { 0, 1, 2 }, { 2, 1, 0 } })
  end)

  test("plain values round-trip, as values and as keys", function()
    local nested = { [1] = 1, [3] = 3, [0.5] = "half", [true] = false, [false] = true, ["\0"] = { {} } }
    for _, value in ipairs({ 0.1, math.huge, 0 / 0, "", "a\0\255", true, false, {}, nested }) do
      equal(dlf.deserialize(dlf.serialize(value)), value)
    end
    equal(dlf.deserialize(dlf.serialize(nil)), nil)
    local zeros = dlf.deserialize(dlf.serialize({ 0, -1 / math.huge }))
    equal({ 1 / zeros[1], 1 / zeros[2] }, { math.huge, -math.huge })
  end)

  test("a saved NaN of any payload loads as NaN", function()
    equal(dlf.deserialize("\1\0\0\0" .. ("\255"):rep(8)), 0 / 0)
  end)

  test("repeated references, cycles and shared storages are kept", function()
    local t, child = counting({ 3, 4 }, "float32"), {}
    local root = { t = t, again = t, column = t:select(2, 2), [child] = t, other = t:clone() }
    root[1], root[2], child.parent = child, child, root
    local back = dlf.deserialize(dlf.serialize(root))
    assert(back[1] == back[2] and back[1].parent == back and back[back[1]] == back.t and back.again == back.t)
    back.column:fill(-1)
    equal({ back.t:get(3, 2), back.other:get(3, 2), t:get(3, 2) }, { -1, 9, 9 })
  end)

  test("deserialised tensors view their source only on request, and keep it alive", function()
    local text = dlf.serialize({ "x", counting({ 1000 }), counting({ 3 }, "int16") })
    local copied, viewed = dlf.deserialize(text)[2], dlf.deserialize(text, { copy = false })[2]
    equal({ inside(copied, text), copied:is_read_only() }, { false, false })
    equal({ inside(viewed, text), viewed:is_read_only() }, { true, true })

    local orphan = dlf.deserialize(dlf.serialize(counting({ 100000 })), { mode = "read" })
    support.collect()
    equal(orphan:get(-1), 99999)

    local bytes = dlf.wrap(text, { #text }, "uint8"):clone()
    dlf.deserialize(bytes, { mode = "shared" })[3]:set(1, 7)
    equal(dlf.deserialize(bytes)[3]:to_table(), { 7, 1, 2 })
  end)

  test("deep and wide tables round-trip, and past the limit are refused", function()
    local function chain(depth)
      local list = {}
      for _ = 2, depth do
        list = { list }
      end
      return list
    end
    local list, depth = dlf.deserialize(dlf.serialize(chain(9000))), 0
    while list do
      list, depth = list[1], depth + 1
    end
    equal(depth, 9000)
    raises("the limit", dlf.serialize, chain(20000))
    local wide = {}
    for at = 1, 50000 do
      wide[at] = at % 2 == 0 and at or tostring(at)
    end
    equal(dlf.deserialize(dlf.serialize(wide)), wide)
  end)

  test("bytes that are cut short or foreign are refused", function()
    local text = dlf.serialize({ t = counting({ 2 }), s = "x" })
    for size = 0, #text - 1 do
      raises("dlferry: ", dlf.deserialize, text:sub(1, size))
    end
    raises("HTML", dlf.open_bytes, "<html></html>")
    raises("a string or a uint8 tensor", dlf.deserialize, 5)
  end)

  test("a name that suggests another format is saved as .t7, with a warning unless a format is given", function()
    local program = [[
      local dlf, path, format = require("dlferry"), ...
      dlf.save(path, { w = dlf.zeros({ 2 }) }, { format = format })
    ]]
    local expected = dlf.serialize({ w = dlf.zeros({ 2 }) })
    for suffix, suggested in pairs({ [".pt"] = "PyTorch", [".safetensor"] = "safetensors" }) do
      local path = support.path(suffix)
      local printed = support.subprocess(program, path)
      assert(printed:find("^dlferry: warning: .* its name suggests " .. suggested), printed)
      equal(support.read(path), expected)
      equal(support.subprocess(program, path, "t7"), "")
    end
    for _, suffix in ipairs({ ".t7", ".net", ".npz", "" }) do
      equal(support.subprocess(program, support.path(suffix)), "", suffix)
    end
  end)
end
