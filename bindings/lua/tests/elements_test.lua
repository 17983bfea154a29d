local dlf = require("dlferry")
local ffi = require("ffi")
local support = require("support")

local equal, raises = support.equal, support.raises

return function(test)
  test("every integer dtype holds its extremes, and refuses what it would change", function()
    for _, bits in ipairs({ 2, 4, 8, 16, 32 }) do
      for name, range in pairs({ int = { -2 ^ (bits - 1), 2 ^ (bits - 1) - 1 }, uint = { 0, 2 ^ bits - 1 } }) do
        local t = dlf.zeros({ 2 }, name .. bits):set(1, range[1]):set(2, range[2])
        equal({ t:get(1), t:get(2) }, range)
        for _, value in ipairs({ range[1] - 1, range[2] + 1, 0.5, 0 / 0, math.huge }) do
          raises("does not fit " .. name .. bits, t.set, t, 1, value)
        end
        equal(t:to_table(), range)
      end
    end
  end)

  test("64-bit integers are Lua numbers where that is exact, and boxed otherwise", function()
    local least, most = ffi.new("int64_t", -2 ^ 63), ffi.new("uint64_t", 0) - 1
    local odd = ffi.new("int64_t", 2 ^ 53) + 1
    local signed, unsigned = dlf.from_table({ least, odd, -5 }), dlf.from_table({ most, odd, 5 })
    equal({ signed:dtype(), signed:to_table() }, { "int64", { least, odd, -5 } })
    equal({ unsigned:dtype(), unsigned:to_table() }, { "uint64", { most, odd, 5 } })
    raises("does not fit", signed.set, signed, 1, most)
    raises("does not fit", signed.set, signed, 1, 2 ^ 63)
    raises("does not fit", unsigned.set, unsigned, 1, least)
  end)

  test("narrow floats are converted by the library", function()
    local cases = {
      float16 = { 0.1, 0x2E66, 0.0999755859375, "uint16" },
      bfloat16 = { 3.14159, 0x4049, 3.140625, "uint16" },
      float8_e4m3fn = { 0.3, 0x2A, 0.3125, "uint8" },
      float8_e5m2 = { -1.3, 0xBD, -1.25, "uint8" },
    }
    for dtype, case in pairs(cases) do
      local t = dlf.zeros({ 2, 2 }, dtype):set(2, 1, case[1])
      equal({ t:bitcast(case[4]):get(2, 1), t:transpose(1, 2):get(1, 2) }, { case[2], case[3] }, dtype)
      equal(dlf.from_table({ case[1], 0 }, dtype):to_table(), { case[3], 0 }, dtype)
      equal(t:fill(case[1]):get(1, 2), case[3], dtype)
    end
  end)

  test("a packed element is written without disturbing its neighbours", function()
    for _, dtype in ipairs({ "float4_e2m1fn", "float6_e2m3fn", "int4" }) do
      for place = 1, 7 do
        local values = { 1, 2, 3, 4, 6, 1, 2 }
        local t = dlf.from_table(values, dtype):set(place, -3)
        values[place] = -3
        equal({ t:to_table(), t:get(place) }, { values, -3 }, dtype)
      end
    end
    local padded = dlf.wrap(ffi.new("uint8_t[2]", 1, 2), { 2 }, "uint4", { padded = true })
    equal(padded:set(2, 9):to_table(), { 1, 9 })
  end)

  test("booleans and complex numbers keep their kind", function()
    local flags = dlf.from_table({ true, false })
    equal({ flags:dtype(), flags:set(2, 7):to_table() }, { "bool", { true, true } })
    for _, dtype in ipairs({ "complex32", "complex64", "complex128" }) do
      local t = dlf.zeros({ 2 }, dtype):set(1, ffi.new("complex", 1.5, -2)):set(2, 3)
      local value = t:get(1)
      equal({ t:fill(0):get(1).re, value.re, value.im }, { 0, 1.5, -2 }, dtype)
    end
    raises("a real number", flags.set, dlf.zeros({}), ffi.new("complex", 1, 1))
  end)

  test("a NaN with any payload reads as NaN, and infinity as itself", function()
    for top = 0xF1, 0xFF do
      local bytes = dlf.zeros({ 16 }, "uint8"):fill(0xFF)
      for at = 3, 15, 4 do
        bytes:set(at, top)
      end
      for _, dtype in ipairs({ "bfloat16", "float32", "float64" }) do
        equal({ bytes:bitcast(dtype):get(2), bytes:bitcast(dtype):to_table()[1] }, { 0 / 0, 0 / 0 }, dtype)
      end
      equal({ bytes:bitcast("complex64"):get(1).re, bytes:bitcast("complex128"):get(1).im }, { 0 / 0, 0 / 0 })
    end
    for _, dtype in ipairs({ "float32", "float64" }) do
      equal(dlf.from_table({ math.huge, -math.huge }, dtype):to_table(), { math.huge, -math.huge })
    end
  end)

  test("compiled code sees a write through a view of another dtype", function()
    local floats = dlf.zeros({ 1 }, "float32")
    local words = floats:bitcast("int32")
    for at = 1, 2000 do
      words:set(1, 0)
      floats:set(1, 2 ^ (at % 10))
      assert(words:get(1) == (127 + at % 10) * 2 ^ 23, at)
    end
  end)

  test("every rank is indexed from either end", function()
    local shape, last, negative = {}, {}, {}
    for rank = 1, 7 do
      shape[rank], last[rank], negative[rank] = 2, 2, -1
      local t = support.counting(shape)
      equal({ t:get(unpack(last)), t:get(unpack(negative)) }, { 2 ^ rank - 1, 2 ^ rank - 1 })
    end
    equal(dlf.zeros({}):set(4):get(), 4)
    equal(support.counting({ 3 }):get(ffi.new("int64_t", 2)), 1)
  end)

  test("bad indices and values are named", function()
    local t = dlf.zeros({ 3, 2 })
    raises("index 1 is 0; it must be from 1 to 3", t.get, t, 0, 1)
    raises("index 2 is 3", t.get, t, 1, 3)
    raises("index 2 is -3", t.set, t, 1, -3, 0)
    raises("index 1 is 1.5", t.get, t, 1.5, 1)
    raises("index 1 is nil", t.get, t, nil, 1)
    raises("needs 2 indices, not 1", t.set, t, 1, 1)
    raises('the value is "1"', t.set, t, 1, 1, "1")
    raises("none to choose", t.get, dlf.zeros({ 0 }), 1)
    raises("not one number", t.get, dlf.zeros({ 1 }, "float4_e2m1fn_x2"), 1)
  end)

  test("nested tables go in and come out", function()
    for _, values in ipairs({ 5, {}, { {}, {} }, { 1.5, -2 }, { { { 1, 2 }, { 3, 4 } } } }) do
      equal(dlf.from_table(values):to_table(), values)
    end
    equal(dlf.from_table({ {}, {} }):shape(), { 2, 0 })
    equal(dlf.from_table(false):to_table(), false)
  end)

  test("a bad table is refused with its place", function()
    raises("has 1 entries, but the first of its depth has 2 (at [2])", dlf.from_table, { { 1, 2 }, { 3 } })
    raises("a list of 1 (at [2])", dlf.from_table, { { 1 }, 2 })
    raises("a real number (at [2][1])", dlf.from_table, { { 1 }, { { 2 } } })
    raises("300 does not fit uint8 (at [2])", dlf.from_table, { 1, 300 }, "uint8")
    raises("a real number", dlf.from_table, { x = 1 })
    local cycle = {}
    cycle[1] = cycle
    raises("nested more than 64", dlf.from_table, cycle)
  end)

  test("entries that a list's length leaves out are never dropped silently", function()
    local t = dlf.zeros({ 3, 1 })
    raises("index 0", dlf.from_table, { [0] = 1, [1] = 2 })
    raises("index 9, but a list counts from 1 and has no nil (at [2])", dlf.from_table, { { 1 }, { [1] = 2, [9] = 3 } })
    raises("nil", dlf.from_table, { 1, nil, 3 })
    raises("nil", dlf.zeros, { 3, nil, 2 })
    raises("index 0", dlf.zeros, { [0] = 3, [1] = 2 })
    raises("index 0", t.permute, t, { [0] = 1, [1] = 2, [2] = 1 })
    raises("argument 2 is nil", t.reshape, t, 3, nil)
    equal(dlf.from_table({ [1] = 1, [2] = 2, n = 2 }):to_table(), { 1, 2 })
  end)

  test("tensors of every small rank print", function()
    equal(tostring(dlf.from_table(3.14)), "3.14")
    equal(tostring(support.counting({ 3, 2 }, "int32")), "⎡0 1⎤\n⎢2 3⎥\n⎣4 5⎦")
    for _, shape in ipairs({ { 3 }, { 2, 2, 2 }, { 9, 9, 9, 9 } }) do
      local t = support.counting(shape)
      assert(tostring(t):find(t:numel() - 1 .. "%D*$"), tostring(t))
    end
    assert(tostring(dlf.zeros({ 0, 3 })):find("[", 1, true))
  end)
end
