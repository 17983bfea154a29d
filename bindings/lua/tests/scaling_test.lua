local dlf = require("dlferry")
local support = require("support")

local counting, equal, raises = support.counting, support.equal, support.raises

local function per_plane(a, b, c)
  return { { { a } }, { { b } }, { { c } } }
end

return function(test)
  test("a flipped, permuted crop is normalised by channel, and comes back", function()
    local frame = counting({ 6, 8, 3 }, "uint8")
    local crop = frame:slice(1, 2, 5):slice(2, 3, 7)
    local scale, shift = { 0.5, 0.25, 2 }, { -1, 3, 0.125 }
    local planes = dlf.empty({ 3, 4, 5 }, "float32")
    local options = { scale = per_plane(unpack(scale)), shift = dlf.from_table(shift, "float32"):reshape(3, 1, 1) }
    assert(rawequal(planes:copy(crop:flip(-1):permute(3, 1, 2), options), planes))
    for c = 1, 3 do
      for y = 1, 4 do
        for x = 1, 5 do
          equal(planes:get(c, y, x), frame:get(y + 1, x + 2, 4 - c) * scale[c] + shift[c])
        end
      end
    end
    local back = dlf.empty({ 4, 5, 3 }, "uint8")
    back:flip(3):copy(planes:permute(2, 3, 1), { scale = { 2, 4, 0.5 }, shift = { 2, -12, -0.0625 }, round = true })
    equal(back:to_table(), crop:to_table())
  end)

  test("integers saturate, and are truncated unless they are rounded", function()
    local t, bytes = dlf.from_table({ -3, 0.25, 0.75, 1.4, 200 }), dlf.empty({ 5 }, "uint8")
    equal(bytes:copy(t, { scale = 2 }):to_table(), { 0, 0, 1, 2, 255 })
    equal(bytes:copy(t, { scale = 2, round = true }):to_table(), { 0, 0, 2, 3, 255 })
    equal(bytes:copy(t, { round = true }):to_table(), { 0, 0, 1, 1, 200 })
    equal(bytes:copy(t, { round = false }):to_table(), { 0, 0, 0, 1, 200 })
  end)

  test("a tensor is scaled in place, and a missing factor changes nothing", function()
    local t = dlf.from_table({ -0.0, 1, 2 })
    equal(1 / t:copy(t, { scale = 3 }):get(1), -math.huge)
    equal(t:copy(t, { shift = 1 }):to_table(), { 1, 4, 7 })
  end)

  test("require always copies when it scales", function()
    local t = counting({ 3 }, "uint8")
    local half, rounded = t:require({ scale = 0.5, contiguous = true }), t:require({ scale = 0.75, round = true })
    equal({ half:dtype(), half:to_table() }, { "float32", { 0, 0.5, 1 } })
    equal({ rounded:dtype(), rounded:to_table() }, { "uint8", { 0, 1, 2 } })
    equal(t:require({ shift = -1, dtype = "int8" }):to_table(), { -1, 0, 1 })
    assert(not half:require({ scale = 1 }):same_storage(half) and t:require({ round = false }):same_storage(t))
    assert(t:require({ round = false, writable = true }):same_storage(t))
    raises("copy is false", t.require, t, { scale = 2, copy = false })
  end)

  test("a bad option is named, and leaves the destination unchanged", function()
    local t, source, freed = dlf.zeros({ 2, 3 }), counting({ 2, 3 }), dlf.zeros({})
    freed:free()
    for text, options in pairs({
      ["scale: "] = { scale = { 1, 2 } },
      ["shift: "] = { shift = dlf.zeros({ 4, 1 }) },
      ['scale is "2"; it must be a number'] = { scale = "2" },
      ["shift is false"] = { shift = false },
      ["(at [2])"] = { shift = { 1, "x", 3 } },
      ["scale has been freed"] = { scale = freed },
      ["complex64"] = { scale = dlf.zeros({}, "complex64") },
      ["round is 1"] = { round = 1 },
      ['no option "offset"'] = { offset = 1 },
      ["options is 2"] = 2,
    }) do
      raises(text, t.copy, t, source, options)
      raises(text, source.require, source, options)
    end
    equal(t:to_table(), { { 0, 0, 0 }, { 0, 0, 0 } })
  end)

  test("Torch7's tensors are factors and indices, and can grow afterwards", function()
    local torch = support.torch()
    local t, scale, order = counting({ 2, 2 }), torch.FloatTensor({ 2, 3 }), torch.LongTensor({ 2, 1 })
    equal(dlf.gather(t, order, { scale = scale }):to_table(), { { 4, 9 }, { 0, 3 } })
    raises("indices[1] is 2", dlf.gather, t:narrow(1, 1, 1), order, { scale = scale })
    scale:resize(1000)
    order:resize(1000)
  end)
end
