-- Calls with plain arguments, computing with pointers, plans' state and held tensors, at a location in this process.
--# selene: allow(mixed_table)

local dlf = require("dlferry")
local ffi = require("ffi")
local support = require("support")

local equal, raises, of = support.equal, support.raises, dlf.from_table

local function open()
  local location = dlf.location("lua calls")
  support.defer(function()
    location:close()
  end)
  return location
end

local function serve(location)
  local worker = location:serve()
  support.defer(function()
    worker:stop()
  end)
  return worker
end

local function got(pointer)
  return pointer:get({ timeout = 60 }):to_table()
end

-- x * w.scale + w.shift, and the product alone.
local function affine()
  local builder = dlf.plan_builder("affine"):input("x", "float64", { "n" })
  builder:input("w.scale", "float64", {}):input("w.shift", "float64", { "n" })
  builder:op("Mul", { "x", "w.scale" }, "product"):op("Add", { "product", "w.shift" }, "y")
  return builder:output("y"):output("product"):build()
end

local function unary(op, dtype)
  return dlf.plan_builder(op):input("x", dtype or "float64", { -1 }):op(op, "x", "y"):output("y"):build()
end

local function difference()
  local builder = dlf.plan_builder("difference"):input("a", "float64", { -1 }):input("b", "float64", { -1 })
  return builder:op("Sub", { "a", "b" }, "y"):output("y"):build()
end

-- Many products of a square matrix, which take a while.
local SLOW = [[
  local builder = require("dlferry").plan_builder("slow"):input("x", "float32", { -1, -1 }):op("Neg", "x", "y0")
  for at = 1, 60 do
    builder:op("MatMul", { "y" .. at - 1, "x" }, "y" .. at)
  end
  return builder:output("y60"):build()
]]

return function(test)
  test("a call takes pointers, tensors, numbers and tables, in order or by name", function()
    local at, plan, x, shift = open(), affine(), of({ 1, 2 }), of({ 10, 20 })
    local sent, there = at:send(plan), at:send(shift)
    local y, product = sent(x, 3, there)
    equal({ got(y), got(product) }, { { 13, 26 }, { 3, 6 } })
    equal(got((sent(x, { scale = 0.5, shift = shift }))), { 10.5, 21 })
    equal(got((sent:call_with({ w = { scale = 2, shift = shift }, x = x }))), { 12, 24 })
    equal(got((at:call(plan, x, ffi.new("int64_t", 4), there))), { 14, 28 })
    equal(got((at:call_with(plan, { x, ["w.shift"] = there, ["w.scale"] = -1 }))), { 9, 18 })
    y, product = sent:run(x, 3, there)
    equal({ y:to_table(), product:to_table() }, { { 13, 26 }, { 3, 6 } })
    equal(sent:run_with({ x, 5, ["w.shift"] = x }, { timeout = 60 }):to_table(), { 6, 12 })
  end)

  test("booleans and boxed integers arrive exactly", function()
    local at = open()
    equal(got(at:call(unary("Not", "bool"), false)), { true })
    local large = ffi.new("int64_t", 2 ^ 53) + 1
    assert(at:call(unary("Neg", "int64"), large):get():get(1) == -large)
  end)

  test("an argument is copied before its call returns", function()
    local at, buffer, released = open(), ffi.new("double[2]", 1, 2), 0
    local x = dlf.wrap(buffer, { 2 }, "float64", {
      release = function()
        released = released + 1
      end,
    })
    local y = at:call(affine(), x, { scale = 2, shift = x })
    x:fill(0):free()
    equal({ released, got(y) }, { 1, { 3, 6 } })
  end)

  test("arguments that do not fit are refused", function()
    local at, x, freed = open(), of({ 1, 2 }), of({ 1 })
    local sent = at:send(affine())
    freed:free()
    raises("input 2 is nil", sent, x, nil, x)
    raises('input 1 is "x"', sent, "x")
    raises("input 3 has been freed", sent, x, 1, freed)
    raises("float32", sent, of({ 1, 2 }, "float32"), 1, x)
    raises("w.shift", sent, x, 1)
    raises("w.shift is a pointer", sent.call_with, sent, { x, w = { scale = 1, shift = at:send(x) } })
    raises("nonesuch", sent.call_with, sent, { x, 1, x, nonesuch = 1 })
    raises("index 3", sent.call_with, sent, { x, nil, x })
    raises("arguments is a tensor", sent.call_with, sent, x)
    raises("no option", sent.run_with, sent, { x, 1, x }, { timeuot = 1 })
    raises("plan is a pointer", at.call, at, sent, x)
    raises("int8", at.call, at, unary("Neg", "int8"), 300)
    raises("not a plan", at:send(x), x)
  end)

  test("get_into fills a tensor of any strides and dtype", function()
    local sent, target = open():send(of({ { 1, 2 }, { 3, 4 } })), dlf.zeros({ 2, 2 }, "int16")
    local view = target:transpose(1, 2)
    assert(rawequal(sent:get_into(view), view))
    equal(target:to_table(), { { 1, 3 }, { 2, 4 } })
    raises("shape", sent.get_into, sent, dlf.zeros({ 3 }))
    raises("read-only", sent.get_into, sent, target:read_only())
    raises("no option", sent.get_into, sent, target, { wait = 1 })
  end)

  test("a timeout gives nil and a message", function()
    local at, slow, x = open(), loadstring(SLOW)(), dlf.zeros({ 400, 400 }, "float32")
    local sent, now = at:send(slow), { timeout = 0 }
    for _, outcome in ipairs({ { slow:run_with({ x }, now) }, { sent:run_with({ x }, now) }, { sent(x):get_into(x, now) } }) do
      assert(outcome[1] == nil and outcome[2]:find("^dlferry: "), outcome[2])
    end
  end)

  test("operators take pointers, tensors and numbers on either side", function()
    local at, t = open(), of({ 8, 2 })
    local p = at:send(of({ 2, 4 }))
    equal({ got(p + p), got(p - t), got(t - p), got(p * 0.5) }, { { 4, 8 }, { -6, 2 }, { 6, -2 }, { 1, 2 } })
    equal({ got(8 / p), got(p ^ 2), got(3 ^ p), got(-p) }, { { 4, 2 }, { 4, 16 }, { 9, 81 }, { -2, -4 } })
    equal({ got(p:matmul(t)), got(p:matmul(of({ { 1 }, { 2 } }))), 1 / got(-(p * 0))[1] }, { 24, { 10 }, -math.huge })
    local whole = p:cast("int32")
    equal({ (whole + 1):get():dtype(), (whole + 0.5):get():dtype(), got(whole / 4) }, { "int32", "float64", { 0.5, 1 } })
    for text, other in pairs({ ["cast one"] = whole, ["operand 2 is a table"] = { 1 }, ['operand 2 is "1"'] = "1" }) do
      raises(text, function()
        return p + other
      end)
    end
    raises("dlferry: ", got, p + of({ 1, 2, 3 }))
  end)

  test("reductions count axes from 1", function()
    local p = open():send(support.counting({ 2, 3 }))
    equal({ got(p:sum()), got(p:sum(1)), got(p:mean(-1)), got(p:max({ 1, 2 })) }, { 15, { 3, 5, 7 }, { 1, 4 }, 5 })
    equal({ got(p:min(2, { keep_axes = true })), got(p:sum({})) }, { { { 0 }, { 3 } }, got(p) })
    raises("axis is 0; it must be from 1 to 2", p.sum, p, 0)
    raises("axis is 3; it must be from 1 to 2", p.sum, p + 1, 3)
    raises("axis 2 is named twice", p.sum, p, { 2, -1 })
    raises('the key "keep_axes"', p.sum, p, { 1, keep_axes = true })
    raises("no option", p.sum, p, 1, { keepdims = true })
  end)

  test("slices of a pointer match those of a tensor", function()
    local t = support.counting({ 3 })
    local p, ends = open():send(t), { false, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4 }
    for _, step in ipairs({ 1, 2, -1, -2 }) do
      for _, first in ipairs(ends) do
        for _, last in ipairs(ends) do
          local context = ("%s, %s, %d"):format(first, last, step)
          equal(got(p:slice(1, first, last, step)), t:slice(1, first, last, step):to_table(), context)
        end
      end
    end
    raises("step is 0", p.slice, p, 1, 1, 2, 0)
  end)

  test("select and transpose work on a result that is not ready", function()
    local p = open():send(support.counting({ 2, 3 }))
    equal({ got(p:select(1, 2)), got((p + 1):select(2, 1)), got((p + 1):select(-1, -1)) }, { { 3, 4, 5 }, { 1, 4 }, { 3, 6 } })
    equal(got((p + 1):transpose(1, -1)), { { 1, 4 }, { 2, 5 }, { 3, 6 } })
    raises("index is 3; it must be from 1 to 2", p.select, p, 1, 3)
    raises("index is 0", p.select, p + 1, 1, 0)
    raises("dlferry: ", got, (p + 1):select(1, 3))
    raises("axis is 0", p.transpose, p, 0, 1)
  end)

  test("a plan shows and replaces its state, and goes inside another", function()
    local builder = dlf.plan_builder("add"):input("x", "float64", { 1 }):state("bias", of({ 1 }))
    local plan = builder:op("Add", { "x", "bias" }, "y"):output("y"):build()
    local other = plan:with_state({ bias = of({ 5 }, "int8") })
    assert(#plan:sha256() == 64 and plan:sha256() ~= other:sha256() and plan:listing():find(plan:sha256(), 1, true))
    local outer = dlf.plan_builder("both"):input("x", "float64", { 1 }):call(plan, "x", "a"):call(other, { "a" }, { "b" })
    equal(outer:output("b"):build()(of({ 1 })):to_table(), { 7 })
    raises("plan is nil", outer.call, outer, nil, "x", "c")
    raises("nonesuch", plan.with_state, plan, { nonesuch = of({ 1 }) })
    raises("bias", plan.with_state, plan, { bias = of({ 1, 2 }) })
    raises("state is a bundle", plan.with_state, plan, plan:state())
    local state = other:state()
    other:free()
    equal({ state:names(), state:get("bias"):to_table(), state:get("bias"):is_read_only() }, { { "bias" }, { 5 }, true })
  end)

  test("run_with fills the tensors that it is given", function()
    local plan, inputs, target = affine(), { of({ 1, 2 }), of(3), of({ 10, 20 }) }, dlf.zeros({ 2 }, "int32")
    local y, product = plan:run_with(inputs, { into = { [2] = target }, threads = 1, timeout = 60 })
    equal({ y:to_table(), rawequal(product, target), target:to_table() }, { { 13, 26 }, true, { 3, 6 } })
    equal(plan:run_with(inputs):to_table(), { 13, 26 })
    raises("a key of into is 3", plan.run_with, plan, inputs, { into = { [3] = target } })
    raises("into is a tensor", plan.run_with, plan, inputs, { into = target })
    raises("shape", plan.run_with, plan, inputs, { into = { dlf.zeros({ 3 }) } })
    raises("inputs is a tensor", plan.run_with, plan, target)
    raises("no option", plan.run_with, plan, inputs, { out = target })
  end)

  test("a held tensor serves only the plans that are allowed", function()
    local at, total, subtract, x = open(), unary("ReduceSum"), difference(), of({ 10, 10 })
    local worker = serve(at)
    local allow = { total, { plan = subtract, input = "b", max_calls = 1 } }
    local held = worker:hold(of({ 1, 2 }), { tags = { "rows" }, allow = allow })
    local rows = at:search("rows")[1]
    equal({ rows:holder(), rows:shape(), at:send(x):holder() }, { worker:name(), { 2 } })
    raises("held", rows.get, rows)
    raises("allow", got, rows + 0)
    raises("allow", got, at:call(subtract, rows, x))
    equal({ got(at:call(total, rows)), got(at:call(subtract, x, rows)) }, { { 3 }, { 9, 8 } })
    raises("call", got, at:call(subtract, x, rows))
    worker:allow(held, subtract, { input = "b", max_calls = 1 })
    equal(got(at:call(subtract, x, rows)), { 9, 8 })
    worker:revoke(held, total)
    raises("allow", got, at:call(total, rows))
    worker:withdraw(held)
    equal(at:search("rows"), {})
  end)

  test("a limit on a held tensor is never dropped in silence", function()
    local worker, plan, x = serve(open()), unary("ReduceSum"), of({ 1 })
    raises('the key "max_calls"', worker.hold, worker, x, { allow = { plan, max_calls = 1 } })
    raises("no option", worker.hold, worker, x, { allow = { { plan = plan, calls = 1 } } })
    raises("no option", worker.hold, worker, x, { max_calls = 1 })
    raises("allow is a plan", worker.hold, worker, x, { allow = plan })
    local held = worker:hold(x)
    raises("max_calls is 0", worker.allow, worker, held, plan, { max_calls = 0 })
    raises("nonesuch", worker.allow, worker, held, plan, { input = "nonesuch" })
    raises("held is a tensor", worker.withdraw, worker, x)
  end)

  test("a worker keeps Lua's memory until it lets go, and the release runs once", function()
    local at, total, released = open(), unary("ReduceSum"), 0
    local worker = serve(at)
    local function hold()
      local t = dlf.wrap(ffi.new("double[2]", 1, 2), { 2 }, "float64", {
        release = function()
          released = released + 1
        end,
      })
      return worker:hold(t, { allow = { total } })
    end
    local first, second = hold(), hold()
    support.collect()
    equal({ got(at:call(total, second)), released }, { { 3 }, 0 })
    worker:withdraw(first)
    equal(released, 1)
    worker:stop()
    equal(released, 2)
  end)

  test("a closing state waits for a call on its memory", function()
    local source = [[
      local dlf, ffi = require("dlferry"), require("ffi")
      local at, slow = dlf.location("closing"), dofile((...))
      local function release()
        print("released")
      end
      local t = dlf.wrap(ffi.new("float[?]", 400 * 400), { 400, 400 }, "float32", { release = release })
      local result = at:call(slow, at:serve():hold(t, { allow = { slow } }))
      result:wait({ timeout = 0.1 })
    ]]
    equal(support.subprocess(source, support.write(SLOW)), "released\n")
  end)

  test("Torch7's tensors are arguments, targets and held tensors", function()
    local torch, at, plan = support.torch(), open(), affine()
    local x, target = torch.DoubleTensor({ 1, 2 }), torch.FloatTensor(2)
    local y = at:call(plan, x, { scale = 2, shift = x })
    assert(rawequal((y + x):get_into(target), target))
    equal(target:totable(), { 4, 8 })
    assert(rawequal(select(2, plan:run_with({ x, of(3), x }, { into = { [2] = target } })), target))
    equal({ target:totable(), plan(x, of(1), x):to_table() }, { { 3, 6 }, { 2, 4 } })
    -- Nothing shares them any longer.
    x:resize(1000)
    target:resize(1000)
    local total = unary("ReduceSum")
    local held = serve(at):hold(torch.DoubleTensor({ 1, 2 }), { allow = { total } })
    support.collect()
    equal(got(at:call(total, held)), { 3 })
  end)
end
