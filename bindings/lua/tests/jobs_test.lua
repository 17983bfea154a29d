local dlf = require("dlferry")
local support = require("support")

local counting, equal, raises = support.counting, support.equal, support.raises

local function saved(suffix, value, metadata)
  local path = support.path(suffix)
  dlf.save(path, value, { metadata = metadata, sync = false })
  return path
end

local function subjects(findings)
  local list = {}
  for at, finding in ipairs(findings) do
    list[at] = finding.subject .. " " .. finding.name
  end
  return list
end

return function(test)
  test("a tensor, a table, a path and a bundle have the same statistics", function()
    local values = dlf.from_table({ 0, 0, 4, 4, 0 / 0, math.huge })
    local path = saved(".npz", { v = values, other = values })
    local file, expected = dlf.open(path), { elements = 6, zeros = 2, nan = 1, inf = 1, min = 0, max = 4, mean = 2 }
    expected.std, expected.edges, expected.counts = 2, { 0, 2, 4 }, { 2, 2 }
    for _, source in ipairs({ { values }, { { v = values } }, { path, "v" }, { file, "v" } }) do
      equal(dlf.stats(source[1], source[2], { bins = 2 }), expected)
    end
    raises("a name is needed", dlf.stats, file)
    equal(file:count(), 2)
    equal(dlf.stats(values:slice(1, 5)), { elements = 2, zeros = 0, nan = 1, inf = 1, edges = {}, counts = {} })
    raises("bins is 0", dlf.stats, values, nil, { bins = 0 })
    raises("source is 5; it must be a path", dlf.stats, 5)
  end)

  test("diff says what differs", function()
    local w = counting({ 4 })
    local a = saved(".npz", { w = w, gone = w, epoch = 1 }, { k = "v" })
    local b = saved(".safetensors", { w = w:clone():set(4, 3.25), epoch = 1 })
    local found = dlf.diff(a, b, { metadata = true })
    equal(subjects(found), { "tensor gone", "tensor w", 'tree tree["gone"]', "metadata k" })
    equal({ found[2].elements, found[2].largest, type(found[2].text) }, { 1, 0.25, "string" })
    equal(#dlf.diff(a, b, { first = true }), 1)
    equal(dlf.diff(a, dlf.open(b), { only = "w", atol = 0.25 }), {})
    equal(dlf.diff({ w = w, gone = w }, { w = w:clone():set(4, 3.25) }, { exclude = { "g*" }, rtol = 0.1 }), {})
    raises("only is empty", dlf.diff, a, b, { only = {} })
    raises("atol is", dlf.diff, a, b, { atol = "1" })
    raises("b.w is a table; it must be a tensor", dlf.diff, a, { w = { w } })
  end)

  test("dtypes and NaN count in a diff as its options say", function()
    local t = dlf.from_table({ 1, 0 / 0 })
    equal({ #dlf.diff(t, t), #dlf.diff(t, t, { nan_differs = true }) }, { 0, 1 })
    equal({ #dlf.diff(t, t:to("float16")), #dlf.diff(t, t:to("float16"), { ignore_dtype = true }) }, { 1, 0 })
  end)

  test("convert chooses, casts, names, slices and joins", function()
    local path, grid = support.path(".safetensors"), counting({ 2, 3 }, "uint8")
    local options = { exclude = "iq2", dtype = "float64", metadata = { k = "v" }, sync = false }
    equal(dlf.convert(support.data .. "/checkpoints/tiny.gguf", path, options), {})
    local file = dlf.open(path)
    equal({ file:count(), file:get("q8"):get(2, 32), file:get("half"):dtype() }, { 3, 242, "float64" })
    equal({ file:metadata().k, file:metadata()["general.architecture"] }, { "v", "llama" })

    path = support.path(".npz")
    dlf.convert(grid, path, { name = "grid", compress = true, sync = false })
    equal(dlf.diff(path, { grid = grid }), {})
    path = support.path(".raw")
    dlf.convert({ saved(".npy", grid), grid }, path, { concat = true, slice = "::-1,1:", sync = false })
    equal(support.read(path), "\4\5\1\2\4\5\1\2")
    raises("no input", dlf.convert, {}, path)
    raises("inputs[2] is true", dlf.convert, { grid, true }, path)
  end)

  test("convert warns of what it leaves out, and lists it", function()
    local program = [[
      for _, finding in ipairs(require("dlferry").convert(...)) do io.write(finding.subject, ";") end
    ]]
    local input = saved(".npz", { counting({ 2 }), 1 }, { k = "v" })
    local printed = support.subprocess(program, input, support.path(".npy"))
    assert(printed:find("^dlferry: warning: .* left out; and 1 more, .*tree;metadata;"), printed)
  end)

  test("a job lets go of the tensors that it was given, even when it fails", function()
    local released = false
    local function release()
      released = true
    end
    local t = dlf.wrap("ab", { 2 }, "uint8", { release = release })
    raises("absent", dlf.diff, t, support.path("absent"))
    t:free()
    assert(released)
  end)

  test("Ctrl-C ends a long job", function()
    local source = [[
      local dlf, peer = require("dlferry"), require("peer")
      local path = ...
      local ok, message = pcall(function()
        peer.peer_press_ctrl_c_soon()
        dlf.stats(path)
      end)
      io.write(tostring(ok), " ", message:match("interrupted") or message)
    ]]
    -- A .t7 file keeps strides, so this one is small.
    local path = saved(".t7", dlf.zeros({ 1 }):broadcast(2 ^ 40))
    equal(support.subprocess(source, path), "false interrupted")
  end)
end
