local dlf = require("dlferry")
local support = require("support")

local counting, equal, raises = support.counting, support.equal, support.raises

-- The model of a tensor: a shape, and a function from a list of indices to the value.
local function render(model, index)
  if #index == #model.shape then
    return model.at({ unpack(index) })
  end
  local list, axis = {}, #index + 1
  for at = 1, model.shape[axis] do
    index[axis] = at
    list[at] = render(model, index)
  end
  index[axis] = nil
  return list
end

local function derive(model, change_shape, to_source)
  local shape = { unpack(model.shape) }
  change_shape(shape)
  return {
    shape = shape,
    at = function(index)
      to_source(index)
      return model.at(index)
    end,
  }
end

local STEPS = {
  function(t, model, axis)
    local size, step = model.shape[axis], ({ 1, 2, 3, -1, -2 })[math.random(5)]
    local first, last = math.random(-size - 2, size + 2), math.random(-size - 2, size + 2)
    local from, to = first < 0 and first + size + 1 or first, last < 0 and last + size + 1 or last
    local kept = {}
    for at = step > 0 and math.max(from, 1) or math.min(from, size), to, step do
      kept[#kept + 1] = at >= 1 and at <= size and at or nil
    end
    return t:slice(axis, first, last, step), derive(model, function(shape)
      shape[axis] = #kept
    end, function(index)
      index[axis] = kept[index[axis]]
    end)
  end,
  function(t, model, axis)
    local chosen = math.random(model.shape[axis])
    return t:select(axis, chosen), derive(model, function(shape)
      table.remove(shape, axis)
    end, function(index)
      table.insert(index, axis, chosen)
    end)
  end,
  function(t, model, axis)
    local other = math.random(#model.shape)
    local function swap(list)
      list[axis], list[other] = list[other], list[axis]
    end
    return t:transpose(axis, other), derive(model, swap, swap)
  end,
  function(t, model)
    local wider = derive(model, function(shape)
      table.insert(shape, 1, 2)
    end, function(index)
      table.remove(index, 1)
    end)
    return t:broadcast(wider.shape), wider
  end,
  function(t, model)
    return t:clone(({ "int16", "float32", "float16" })[math.random(3)]), model
  end,
}

return function(test)
  test("random chains of views and copies agree with a naive model", function()
    math.randomseed(7)
    for round = 1, 1000 do
      local t = counting({ 4, 3, 5 })
      local model = {
        shape = { 4, 3, 5 },
        at = function(index)
          return (index[1] - 1) * 15 + (index[2] - 1) * 5 + index[3] - 1
        end,
      }
      for _ = 1, 5 do
        if t:ndim() > 0 and t:numel() > 0 then
          t, model = STEPS[math.random(#STEPS)](t, model, math.random(t:ndim()))
          equal({ t:shape(), t:to_table() }, { model.shape, render(model, {}) }, "round " .. round)
        end
      end
    end
  end)

  test("a range includes both ends", function()
    local t = counting({ 5 })
    equal(t:slice(1, 2, 4):to_table(), { 1, 2, 3 })
    equal(t:slice(1, -2):to_table(), { 3, 4 })
    equal(t:slice(1, nil, -1, 2):to_table(), { 0, 2, 4 })
    equal(t:slice(-1, nil, nil, -1):to_table(), { 4, 3, 2, 1, 0 })
    equal(t:slice(1, 3, 2):to_table(), {})
    equal(t:narrow(1, 2, 2):to_table(), { 1, 2 })
    equal(dlf.zeros({ 0 }):slice(1):shape(), { 0 })
  end)

  test("views share their memory", function()
    local t = counting({ 2, 3 }, "int32")
    t:permute(2, 1):set(3, 1, 20)
    t:reshape({ -1 }):set(4, 30)
    t:as_strided({ 2 }, { 3 }, 1):set(2, 40)
    t:bitcast("uint8"):set(1, 1, 7)
    equal(t:to_table(), { { 7, 1, 20 }, { 30, 40, 5 } })
    assert(t:share():same_storage(t) and t:read_only():is_read_only() and t:broadcast(2, 2, 3):is_read_only())
  end)

  test("flip, squeeze and unsqueeze are views", function()
    local t = counting({ 1, 3, 1 })
    equal({ t:flip(2):squeeze():to_table(), t:flip(-2):get(1, 1, 1) }, { { 2, 1, 0 }, 2 })
    equal({ t:squeeze(1):shape(), t:squeeze(-1):shape() }, { { 3, 1 }, { 1, 3 } })
    equal({ t:unsqueeze(2):shape(), t:unsqueeze(-1):shape() }, { { 1, 1, 3, 1 }, { 1, 3, 1, 1 } })
    assert(t:flip(2):squeeze():unsqueeze(2):same_storage(t))
    raises("axis is 0", t.flip, t, 0)
    raises("axis 2 has the extent 3", t.squeeze, t, 2)
    raises("axis is 5; it must be from 1 to 4", t.unsqueeze, t, 5)
  end)

  test("a bad view is refused in Lua's counting", function()
    local t = counting({ 2, 3 })
    raises("axis is 3; it must be from 1 to 2", t.select, t, 3, 1)
    raises("index is 0", t.select, t, 1, 0)
    raises("axis 1 is named twice", t.permute, t, 1, -2)
    raises("count is 3", t.narrow, t, 2, 2, 3)
    raises("step", t.slice, t, 1, 1, 2, 0)
    raises("copy", t.reshape, t:transpose(1, 2), 6)
    raises("48", t.as_strided, t, { 7 }, { 1 })
  end)

  test("copies broadcast and cast, and are made only when needed", function()
    local t = dlf.zeros({ 2, 2 }, "uint8"):copy(dlf.from_table({ 1.9, 300 }))
    equal(t:to_table(), { { 1, 255 }, { 1, 255 } })
    assert(t:contiguous():same_storage(t) and t:to("uint8"):same_storage(t) and t:require():same_storage(t))
    for _, copied in ipairs({ t:clone(), t:to("int8"), t:transpose(1, 2):contiguous(), t:require({ copy = true }) }) do
      assert(not copied:same_storage(t) and copied:is_contiguous())
    end
    equal(t:read_only():require({ writable = true }):is_read_only(), false)
    raises("copy", t.require, t, { dtype = "int8", copy = false })
    raises("read-only", t.copy, t:read_only(), t)
    raises("count is -1", dlf.set_threads, -1)
    dlf.set_threads(0)
  end)
end
