local dlf = require("dlferry")
local ffi = require("ffi")
local py = require("dlferry.python")
local support = require("support")

local equal, raises = support.equal, support.raises

py.exec("import gc, threading, weakref\nimport numpy as np")

local DTYPES = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64 complex64 complex128"

-- A tensor, and a function that says whether its memory has been released.
local function watched()
  local released = false
  local t = dlf.wrap(ffi.new("float[2]", 1, 2), { 2 }, "float32", {
    release = function()
      released = true
    end,
  })
  return t, function()
    dlf.drain()
    return released
  end
end

-- How much the peak of a process's memory grows in ten runs of `body`, after a first one.
local function growth(count, body)
  local source = [[
    local dlf, py, system = require("dlferry"), require("dlferry.python"), require("system")
    py.exec("import numpy as np\ndef same(x): return x")
    local same, t, before = py.reval("same"), dlf.zeros({ 4 }), nil
    for _ = 0, 10 do
      for _ = 1, %d do %s end
      before = before or system.peak_memory()
    end
    print(system.peak_memory() - before)
  ]]
  return tonumber(support.subprocess(source:format(count, body)))
end

local EVERY_KIND = [[
  same(t)
  t = py.eval("same(x)[:]", { x = t })
  py.eval("[np.ones(3), 'text', {1: 2.5}]")
]]

return function(test)
  test("every dtype and layout crosses both ways on the same memory", function()
    for dtype in (DTYPES .. " bfloat16 float8_e4m3fn float8_e5m2"):gmatch("%S+") do
      local base = dlf.zeros({ 4, 6 }, dtype)
      for _, t in ipairs({ base, base:transpose(1, 2), base:slice(2, 2, -1, 2), base:flip(1), base:as_strided({}, {}, 3) }) do
        local seen = py.eval("type(x).__name__, x.dtype.name, x.ctypes.data, x.shape, [s // x.itemsize for s in x.strides]", { x = t })
        equal(seen, { "ndarray", dtype, t:address(), t:shape(), t:strides() })
        local back = py.eval("x", { x = t })
        equal({ back:dtype(), back:address(), back:shape(), back:is_read_only() }, { dtype, t:address(), t:shape(), false })
      end
    end
    equal(py.eval("x", { x = dlf.zeros({ 0, 3 }) }):shape(), { 0, 3 })
  end)

  test("each side sees the other's writes", function()
    local t = support.counting({ 2, 2 }, "float32")
    py.exec("x.T[0] += 10", { x = t })
    equal(t:to_table(), { { 10, 1 }, { 12, 3 } })
    py.exec("theirs = np.zeros(4, 'int16')")
    py.eval("{'parts': [theirs[::-2]]}").parts[1][2] = 7
    equal(py.eval("theirs.tolist()"), { 0, 7, 0, 0 })
  end)

  test("what is read-only stays so", function()
    local t = dlf.zeros({ 2 })
    local frozen = t:read_only()
    raises("read-only", py.exec, "x[0] = 1", { x = frozen })
    raises("WRITEABLE", py.exec, "x.flags.writeable = True", { x = frozen })
    equal(py.eval("[x.flags.writeable for x in a]", { a = { t, frozen } }), { true, false })
    local back = py.eval("a", { a = { t, frozen } })
    equal({ back[1]:is_read_only(), back[2]:is_read_only() }, { false, true })
    assert(py.eval("np.broadcast_to(x, (2,))", { x = t }):is_read_only())
    assert(py.eval("np.frombuffer(b'ab', 'uint8')"):is_read_only())
  end)

  test("Lua's memory lives while Python holds it, and may be dropped on any thread", function()
    local t, is_released = watched()
    py.exec("global held; held = [x[1:]]", { x = t })
    t:free()
    support.collect()
    equal({ is_released(), py.eval("held[0].tolist()") }, { false, { 2 } })
    py.exec("thread = threading.Thread(target=held.clear); thread.start(); thread.join()")
    assert(is_released())
  end)

  test("Python's memory lives while Lua holds it", function()
    py.exec("array = np.arange(3.0); alive = weakref.ref(array)")
    local t = py.eval("array")
    local view = t:slice(1, 2)
    t:free()
    py.exec("del array; gc.collect()")
    equal({ py.eval("alive() is None"), view:to_table() }, { false, { 1, 2 } })
    view:free()
    assert(py.eval("alive() is None"))
  end)

  test("a call that fails lets go of its tensors", function()
    local t, is_released = watched()
    raises("ZeroDivisionError", py.eval, "[x, 1 / 0]", { x = t })
    raises("is a function", py.ref, { t, print })
    t:free()
    assert(is_released())
  end)

  test("a tensor that comes home is a view of the one that left", function()
    local t = dlf.zeros({ 2, 3 })
    assert(py.eval("x.T", { x = t }):same_storage(t))
    equal(py.eval("x.view('int64')", { x = t }):dtype(), "int64")
    py.exec("whole = np.arange(4.0)")
    py.ref(py.eval("whole[:2]"))
    equal(py.eval("whole"):to_table(), { 0, 1, 2, 3 })
  end)

  test("what no array or no tensor can describe is refused", function()
    raises("NumPy has no dtype float4_e2m1fn", py.ref, dlf.zeros({ 2 }, "float4_e2m1fn"))
    raises("an array of object cannot be a tensor", py.eval, "np.array([None])")
    raises("an array of >f4 cannot be a tensor", py.eval, "np.zeros(2, '>f4')")
    raises("masked elements", py.eval, "np.ma.masked_less([1, 2], 2)")
    raises("not a DLPack capsule", py.eval, "type('Liar', (), {'__dlpack__': lambda self: 1})()")
    local freed = dlf.zeros({ 1 })
    freed:free()
    raises("has been freed", py.ref, freed)
  end)

  test("Torch7's tensors arrive as arrays", function()
    local torch = support.torch()
    local source = torch.range(1, 6):float():view(2, 3):t()
    local array = py.ref({ source })[0]
    array[{ 0, 1 }] = 40
    equal(source[1][2], 40)
    equal(require("dlferry.torch").to_torch(py.eval(array)):data(), source:data())
  end)

  test("Torch7's tensors can grow again once Python has let go", function()
    local buffer = support.torch().Tensor()
    for _, size in ipairs({ 4, 400 }) do
      equal(py.eval("x.sum()", { x = buffer:resize(size):fill(1) }), size)
    end
  end)

  test("dropped results do not pile up, whatever hides their size", function()
    for _, body in ipairs({ "py.reval('(lambda x: lambda: x)(np.ones(2**21))')", "py.eval('np.ones(2**21)[:1]')" }) do
      -- They come to 2.7 GB.
      assert(growth(15, body) < 2 ^ 30)
    end
  end)

  test("calls leak nothing", function()
    assert(growth(1000, EVERY_KIND .. 'pcall(py.eval, "int(x)", { x = t })') < 2 ^ 21)
  end)

  test("a million calls leak nothing (large)", function()
    assert(growth(33400, EVERY_KIND) < 2 ^ 21)
  end)
end
