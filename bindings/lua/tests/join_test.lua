local dlf = require("dlferry")
local support = require("support")

local counting, equal, raises = support.counting, support.equal, support.raises

local function pair()
  return { dlf.from_table({ { 1, 2 } }, "uint8"), dlf.from_table({ { 3, 4 } }, "uint8") }
end

return function(test)
  test("stack and concat join along any axis", function()
    equal(dlf.stack(pair()):to_table(), { { { 1, 2 } }, { { 3, 4 } } })
    equal(dlf.stack(pair(), 2):to_table(), { { { 1, 2 }, { 3, 4 } } })
    equal(dlf.stack(pair(), 3):to_table(), { { { 1, 3 }, { 2, 4 } } })
    equal(dlf.stack(pair(), -1):to_table(), { { { 1, 3 }, { 2, 4 } } })
    equal(dlf.stack({ dlf.from_table(1), dlf.from_table(2) }):to_table(), { 1, 2 })
    equal(dlf.concat(pair()):to_table(), { { 1, 2 }, { 3, 4 } })
    equal(dlf.concat(pair(), -1):to_table(), { { 1, 2, 3, 4 } })
  end)

  test("a join casts and scales, into a new tensor or a strided one", function()
    local mixed = dlf.concat({ counting({ 2 }, "uint8"), dlf.from_table({ 2.5 }) }, 1, { dtype = "float16" })
    equal({ mixed:dtype(), mixed:to_table() }, { "float16", { 0, 1, 2.5 } })
    local whole = dlf.zeros({ 2, 3 }, "float32")
    local out = whole:slice(2, 1, 3, 2):transpose(1, 2)
    assert(rawequal(dlf.concat(pair(), 1, { out = out, scale = { 0.5, 10 } }), out))
    equal(whole:to_table(), { { 0.5, 0, 1.5 }, { 20, 0, 40 } })
    dlf.stack(pair(), 2, { out = out:unsqueeze(1), dtype = "float32", shift = 1 })
    equal(whole:to_table(), { { 2, 0, 4 }, { 3, 0, 5 } })
  end)

  test("a bad join is named, and leaves the destination unchanged", function()
    local out, a = dlf.zeros({ 2, 2 }), pair()[1]
    local into = { out = out }
    raises("[1, 3]", dlf.concat, { a, counting({ 1, 3 }) }, 1, into)
    raises("out has the shape [2, 2]", dlf.stack, pair(), 1, into)
    raises("parts[2] is 5; it must be a tensor", dlf.concat, { a, 5 }, 1, into)
    raises("parts is a tensor", dlf.concat, a, 1, into)
    raises("there are no parts", dlf.concat, {}, 1, into)
    raises("axis is 3; it must be from 1 to 2", dlf.concat, pair(), 3, into)
    raises("axis is 0; it must be from 1 to 3", dlf.stack, pair(), 0, into)
    raises("axis is a table", dlf.stack, pair(), into)
    raises("scale", dlf.concat, pair(), 1, { out = out, scale = { 1, 2, 3 } })
    raises("dtype is int8, but out is float64", dlf.concat, pair(), 1, { out = out, dtype = "int8" })
    raises('no option "zero_based"', dlf.concat, pair(), 1, { out = out, zero_based = true })
    raises("out is a table", dlf.concat, pair(), 1, { out = {} })
    raises("give a dtype", dlf.concat, { a, counting({ 1, 2 }) })
    equal(out:to_table(), { { 0, 0 }, { 0, 0 } })
  end)

  test("gather counts from 1, in a list and in a tensor", function()
    local t, rows = counting({ 3, 2 }), { { 4, 5 }, { 0, 1 }, { 2, 3 } }
    equal(dlf.gather(t, { 3, 1, -2 }):to_table(), rows)
    for _, dtype in ipairs({ "int8", "uint8", "int32", "int64", "uint64" }) do
      local indices = dlf.from_table({ 2, 1, 3 }, dtype)
      equal(dlf.gather(t, indices:flip(1)):to_table(), rows, dtype)
      equal(indices:to_table(), { 2, 1, 3 }, dtype)
    end
    equal(dlf.gather(t, { { 1 }, { -1 } }):to_table(), { { { 0, 1 } }, { { 4, 5 } } })
    equal({ dlf.gather(t, {}):shape(), dlf.gather(t, 2):to_table() }, { { 0, 2 }, { 2, 3 } })
    equal(dlf.gather(t, { 2, 0, -2 }, { zero_based = true }):to_table(), rows)
    equal(dlf.gather(t, dlf.from_table({ 2, 0, 1 }, "int32"), { zero_based = true }):to_table(), rows)
  end)

  test("gather casts and scales, and may overwrite its source", function()
    local t = counting({ 3, 2 })
    local bytes = dlf.gather(t, { 3 }, { dtype = "uint8", scale = 60.4, round = true })
    equal({ bytes:dtype(), bytes:to_table() }, { "uint8", { { 242, 255 } } })
    assert(rawequal(dlf.gather(t, { 3, 1, 2 }, { out = t }), t))
    equal(t:to_table(), { { 4, 5 }, { 0, 1 }, { 2, 3 } })
  end)

  test("a bad index is quoted as it was given, and leaves the destination unchanged", function()
    local t, out = counting({ 3 }), dlf.zeros({ 2 })
    for text, indices in pairs({
      ["indices[2] is 0; it must be from 1 to 3"] = { 1, 0 },
      ["indices[1] is 0"] = dlf.zeros({ 2 }, "uint8"),
      ["indices[2] is 4"] = dlf.from_table({ 3, 4 }, "int64"),
      ["indices[2][1] is -4"] = { { 1, 2 }, { -4, 1 } },
      ["indices[2] is 18446744073709551615"] = dlf.from_table({ 1, -1 }, "int64"):bitcast("uint64"),
      ["1.5"] = { 1, 1.5 },
      ["index 0"] = { [0] = 1, [1] = 2, [2] = 3 },
      ["indices is float64"] = dlf.from_table({ 1, 2 }),
      ["indices is bool"] = dlf.from_table({ true, true }),
      ["indices has a boolean"] = { true, true },
      ['indices is "1"'] = "1",
    }) do
      raises(text, dlf.gather, t, indices, { out = out })
    end
    raises("index 3 is out of range", dlf.gather, t, { 1, 3 }, { out = out, zero_based = true })
    raises("source is a table", dlf.gather, { 1, 2 }, { 1, 2 }, { out = out })
    raises("no axes", dlf.gather, dlf.zeros({}), { 1, 1 }, { out = out })
    raises("none to choose from", dlf.gather, dlf.zeros({ 0 }), { 1, 1 }, { out = out })
    equal(out:to_table(), { 0, 0 })
  end)

  test("arguments that nothing else holds survive a busy collector", function()
    local pause, multiplier = collectgarbage("setpause", 0), collectgarbage("setstepmul", 1000)
    support.defer(function()
      collectgarbage("setpause", pause)
      collectgarbage("setstepmul", multiplier)
    end)
    for round = 1, 300 do
      local joined = dlf.concat(pair(), 1, { scale = dlf.from_table({ 2, 3 }), shift = { round, 0 } })
      local chosen = dlf.gather(joined:require({ shift = dlf.from_table(1) }), dlf.from_table({ 2 }, "int8"))
      equal(dlf.empty({ 2 }):copy(chosen:squeeze(), { scale = { 1, 2 } }):to_table(), { 7 + round, 26 })
    end
  end)

  test("dropped results do not pile up", function()
    local t = dlf.zeros({ 1, 2 ^ 20 }, "float32")
    for name, make in pairs({
      stack = function()
        return dlf.stack({ t })
      end,
      gather = function()
        return dlf.gather(t, { 1 })
      end,
      require = function()
        return t:require({ scale = 2 })
      end,
    }) do
      local alive, count = setmetatable({}, { __mode = "k" }), 0
      for _ = 1, 40 do
        alive[make()] = true
      end
      for _ in pairs(alive) do
        count = count + 1
      end
      assert(count < 20, name)
    end
  end)
end
