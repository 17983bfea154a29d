local dlf = require("dlferry")
local ffi = require("ffi")
local py = require("dlferry.python")
local support = require("support")

local equal, raises = support.equal, support.raises

py.exec([[
  import collections, enum, math, struct, sys, weakref
  import numpy as np

  class Thing:
      pass
]])

local function shown(value)
  return py.eval("repr(x)", { x = value })
end

return function(test)
  test("code runs in __main__, or with locals that what it nests can see", function()
    py.exec("def twice(x):\n  return 2 * x")
    equal(py.eval("twice(a) + 10", { a = 16 }), 42)
    equal(py.eval("sum(a * i for i in range(3))", { a = 2 }), 6)
    py.exec("global kept; private = a; kept = (lambda: a)()", { a = 5 })
    equal(py.eval("kept, 'private' in globals(), 'a' in globals(), __name__"), { 5, false, false, "__main__" })
  end)

  test("the same code can be given other locals, or none", function()
    py.exec("a = b = 100")
    for _ = 1, 2 do
      equal(py.eval("a + b", { a = 1 }), 101)
      equal(py.eval("a + b", { b = 2 }), 102)
      equal(py.eval("a + b", { a = false, b = 2 }), 2)
      equal(py.eval("a + b", {}), 200)
      equal(py.eval("a + b"), 200)
    end
    for number = 1, 600 do
      equal(py.eval(tostring(number)), number)
    end
    raises("code is 5; it must be a string", py.exec, 5)
    raises("locals is a tensor", py.eval, "1", dlf.zeros({ 1 }))
    raises("a local's name is 1", py.eval, "1", { "x" })
    raises("null bytes", py.exec, "a = 1\0 + 1")
    raises("'yield' outside function", py.exec, "yield", {})
  end)

  test("Lua's values become Python's", function()
    equal(shown({ 1, 2.5, -1 / math.huge, 2 ^ 60, true, "é\0", dlf.null, py.None }), "[1, 2.5, -0.0, 1.152921504606847e+18, True, 'é\\x00', None, None]")
    equal(shown({ ffi.new("int64_t", -1), ffi.new("uint64_t", 0) - 1, ffi.new("complex", 1, 2) }), "[-1, 18446744073709551615, (1+2j)]")
    equal({ shown({}), shown({ [2] = 1 }), shown({ a = { 1 } }) }, { "{}", "{2: 1}", "{'a': [1]}" })
    equal(py.eval("sorted(x, key=str)", { x = { [1] = 7, n = 1 } }), { 1, "n" })
    equal(shown({ py.float(1), py.int(2.5), py.bytes("\255é"), py.tuple({ 1 }), py.list({}) }), "[1.0, 2, b'\\xff\\xc3\\xa9', (1,), []]")
  end)

  test("Python's values become Lua's", function()
    equal(py.eval("[1, 2.5, True, 'é', b'\\xff', bytearray(b'a'), (1,), {'a': {2: 3}}]"), { 1, 2.5, true, "é", "\255", "a", { 1 }, { a = { [2] = 3 } } })
    equal(py.eval("None"), nil)
    assert(rawequal(py.eval("[None, 1]")[1], dlf.null))
    equal(py.eval("2**53, 2**53 + 1, -2**63, 2**64 - 1"), { 2 ^ 53, ffi.new("int64_t", 2 ^ 53) + 1, ffi.new("int64_t", -2 ^ 63), ffi.new("uint64_t", 0) - 1 })
    equal({ tostring(py.eval("2**64")), tostring(py.eval("-2**63 - 1")) }, { "18446744073709551616", "-9223372036854775809" })
    equal(tostring(py.eval("1+2j")), "1+2i")
    equal(py.eval("np.float32(0.5), np.int64(3), np.bool_(False), np.str_('a')"), { 0.5, 3, false, "a" })
    equal(py.eval("collections.namedtuple('P', 'x y')(1, 2), collections.Counter('aa')"), { { 1, 2 }, { a = 2 } })
    equal(py.eval("enum.IntEnum('E', 'a').a, enum.Enum('E', {'a': 'b'}, type=str).a"), { 1, "b" })
    assert(py.is_ref(py.eval("[Thing()]")[1]) and py.is_ref(py.eval("{1}")))
  end)

  test("a string that is not UTF-8 comes back as it was", function()
    equal(py.eval("x", { x = "a\255\0\195" }), "a\255\0\195")
  end)

  test("a NaN with any bits is Lua's own", function()
    local nan = py.eval([[struct.unpack('d', b'\x10' * 5 + b'\x00\xfa\xff')[0] ]])
    assert(type(nan) == "number" and nan ~= nan)
  end)

  test("what is reached twice is copied once, so cycles are kept", function()
    local ring, doubled = { name = "ring" }, {}
    ring.next = ring
    for _ = 1, 200 do
      doubled = { doubled, doubled }
    end
    local back = py.eval("x", { x = { ring, doubled } })
    assert(back[1].next == back[1] and back[1] ~= ring and back[2][1] == back[2][2])
    py.exec("loop = collections.OrderedDict(); loop['self'] = loop")
    local loop = py.eval("loop")
    assert(loop.self == loop)
  end)

  test("what cannot cross is an error that says where it is", function()
    raises("x.a[2] is a function", py.eval, "x", { x = { a = { 1, print } } })
    raises("argument 2 is a store", py.reval("max"), 1, dlf.store())
    raises('two keys of a dict are both "a"', py.eval, "{'a': 1, b'a': 2}")
    raises("source is a reference to a Python object, whose value py.eval gives", dlf.zeros({}).copy, dlf.zeros({}), py.int(1))
    raises("NaN as a key", py.eval, "{math.nan: 1}")
    raises("unhashable", py.ref, { [{}] = 1 })
    local deep = {}
    for _ = 1, 1001 do
      deep = { deep }
    end
    raises("nested deeper than 1000", py.ref, deep)
    py.exec("deep = []\nfor _ in range(100_000): deep = [deep]")
    raises("nested deeper than 1000", py.eval, "deep")
  end)

  test("an exception is an error with its traceback, and Python goes on", function()
    py.exec("def inner():\n  raise ValueError('100% é')\ndef outer():\n  try: inner()\n  except ValueError as e: raise KeyError(1) from e")
    local _, message = pcall(py.reval("outer"))
    assert(message:find("^dlferry: KeyError: 1\nTraceback.*line 2, in inner\nValueError: 100%% é.*line 5, in outer"), message)
    raises("dlferry: SyntaxError: invalid syntax", py.eval, "1 +")
    raises("dlferry: SystemExit: 3", py.exec, "sys.exit(3)")
    raises("No module named 'no_such_module'", py.import, "no_such_module")
    raises("RecursionError", py.exec, "def down(): down()\ndown()")
    raises("str() failed", py.exec, "class Mute(Exception):\n  def __str__(self): 1 / 0\nraise Mute")
    equal(py.eval("1"), 1)
  end)

  test("a reference has attributes, and calls with keywords", function()
    local np, record = py.import("numpy"), py.reval("lambda *a, **k: (a, k)")
    equal(py.eval(np.tri(2).transpose().sum(py.kwargs({ axis = 0 })).tolist()), { 1, 2 })
    equal(tostring(record(1, nil, py.args, { 2, 3 }, py.kwargs, { a = 4 })), "((1, None, 2, 3), {'a': 4})")
    equal(tostring(record(py.args, py.tuple({ 1 }))), "((1,), {})")
    equal(tostring(record(py.args, {}, py.kwargs, {})), "((), {})")
    equal(py.eval(py.import("os.path").basename("a/b")), "b")
    raises("argument 1 is out of place", record, py.kwargs)
    raises("argument 3 is out of place", record, py.kwargs, {}, 1)
    raises("kwargs.f is a function", record, py.kwargs, { f = print })
    local thing = py.reval("Thing()")
    thing.size, thing.nothing = 3, nil
    equal(py.eval("vars(x)", { x = thing }), { size = 3, nothing = dlf.null })
    raises("AttributeError: 'Thing' object has no attribute 'missing'", function()
      return thing.missing
    end)
  end)

  test("a reference is indexed as in Python", function()
    local grid, dict = py.reval("np.arange(6).reshape(2, 3)"), py.dict({ a = 1, keys = 2 })
    grid[{ 0, 0 }], dict.b, dict[5], dict.items = 9, 3, 4, 5
    equal({ py.eval(grid[0][0]), py.eval(grid[{ -1, py.slice(1, nil) }].tolist()), #grid }, { 9, { 4, 5 }, 2 })
    equal({ py.eval(dict.a), py.eval(dict[py.str("keys")]), #dict.keys() }, { 1, 2, 5 })
    equal(py.eval(dict), { a = 1, keys = 2, b = 3, [5] = 4, items = 5 })
    py.exec("class Frame:\n  title = None\n  def count(self): pass\n  def __setitem__(self, *item): self.last = item")
    local frame = py.reval("Frame()")
    frame.title, frame["count"] = "rows", 0
    equal(py.eval("vars(x)", { x = frame }), { title = "rows", last = { "count", 0 } })
    raises("KeyError: 'c'", function()
      return dict.c
    end)
    raises("IndexError", function()
      return grid[2]
    end)
  end)

  test("a reference iterates, past None and up to an exception", function()
    local seen = {}
    for item in py.iter(py.reval("(x for x in [1, None, 'a'])")) do
      seen[#seen + 1] = "<" .. item .. ">"
    end
    for key, item in pairs(py.reval("{'k': [1], None: 2}")) do
      seen[#seen + 1] = tostring(key) .. item
    end
    for index, item in pairs(py.reval("['x']")) do
      seen[#seen + 1] = index .. item
    end
    for count, item in ipairs(py.reval("['y']")) do
      seen[#seen + 1] = count .. item
    end
    equal(seen, { "<1>", "<None>", "<a>", "k[1]", "null2", "0x", "1y" })
    local step = py.iter(py.reval("(1 / x for x in [1, 0])"))
    step()
    raises("ZeroDivisionError", step)
  end)

  test("a reference computes and compares", function()
    local seven, array = py.int(7), py.reval("np.ones(2)")
    equal(py.eval("x", { x = { seven + 1, 1 - seven, seven * seven, seven / 2, seven % 4, 2 ^ seven, -seven } }), { 8, -6, 49, 3.5, 3, 128, -7 })
    equal({ seven == 7, seven ~= py.int(7), seven < 8, 8 <= seven, seven == "7" }, { true, false, true, false, false })
    equal({ array == nil, py.reval("None") == nil, array == print, array == array }, { false, true, false, true })
    equal(py.eval(dlf.from_table({ 1, 2 }) + array):to_table(), { 2, 3 })
  end)

  test("an object lives until its reference is collected or freed", function()
    local watch = py.import("weakref").ref
    local freed, dropped = py.reval("Thing()"), { py.reval("Thing()") }
    local watches = { watch(freed), watch(dropped[1]) }
    support.collect()
    assert(watches[1]() ~= nil and watches[2]() ~= nil)
    support.collect()
    py.free(freed)
    py.free(freed)
    py.free(py.None)
    assert(watches[1]() == nil)
    table.remove(dropped)
    support.collect()
    assert(watches[2]() == nil)
    raises("the reference has been freed", py.eval, freed)
    equal({ tostring(freed), tostring(py.None) }, { "reference (freed)", "None" })
  end)

  test("no call leaves a reference behind, even one that fails", function()
    py.exec("counted = Thing()")
    local thing, before = py.reval("counted"), nil
    for _ = 1, 3 do
      support.collect()
      local count = py.eval("sys.getrefcount(counted)")
      equal(count, before or count)
      before = count
      for _ = 1, 300 do
        py.eval("[x, {1: x}, (x,)]", { x = thing })
        assert(not pcall(py.eval, "int(x)", { x = thing }) and not pcall(py.ref, { thing, { thing, print } }))
      end
    end
  end)

  test("Python's threads run while Lua does", function()
    local store = dlf.store()
    local flag = dlf.zeros({ 1 }, "int32")
    py.exec("import threading; threading.Timer(0.05, flag.fill, [1]).start()", { flag = flag })
    for _ = 1, 600 do
      if flag[1] == 0 then
        store:get("nothing", { timeout = 0.05 })
      end
    end
    equal(flag[1], 1)
  end)
end
