local dlf = require("dlferry")
local support = require("support")

local counting, equal, raises = support.counting, support.equal, support.raises

local CHECKPOINTS = support.data .. "/checkpoints/"
local EMBED = counting({ 4, 3 }):to_table()

return function(test)
  test("a PyTorch state_dict loads in both forms, with its tied weights", function()
    for _, name in ipairs({ "weights.pt", "legacy.pt" }) do
      local weights = dlf.load(CHECKPOINTS .. name)
      equal(weights["embed.weight"]:to_table(), EMBED)
      equal({ weights["head.bias"]:dtype(), weights.steps:to_table() }, { "bfloat16", 7 })
      weights["embed.weight"]:set(1, 1, -1)
      equal(weights["head.weight"]:get(1, 1), -1)
    end
  end)

  test("a PyTorch training checkpoint loads as its tree", function()
    local path = CHECKPOINTS .. "training.pt"
    for _, run in ipairs({ dlf.load(path), dlf.deserialize(support.read(path)) }) do
      equal({ run.epoch, run.args, run.losses:to_table() }, { 3, { lr = 0.25, name = "run" }, { 2, 1 } })
      run.model["embed.weight"]:set(1, 2, -1)
      equal(run.column:to_table(), { -1, 4, 7, 10 })
    end
  end)

  test("a quantised member is decoded, and also has its blocks", function()
    local file = dlf.open(CHECKPOINTS .. "tiny.gguf")
    equal(file:metadata()["tokenizer.ggml.tokens"], { "a", "é" })
    equal({ file:encoding("q8"), file:encoding("iq2"), file:encoding("norm") }, { "Q8_0", "IQ2_XXS" })
    equal({ file:get("q8"):dtype(), file:get("q8"):get(2, 32) }, { "float32", 242 })
    equal({ file:raw("q8"):shape(), file:raw("q8"):dtype(), file:raw("iq2"):numel() }, { { 2, 34 }, "uint8", 66 })
    raises('"absent"', file.encoding, file, "absent")
    raises('member "iq2": it is IQ2_XXS', dlf.load, CHECKPOINTS .. "tiny.gguf")
  end)

  test("read gives a new writable tensor, in any dtype", function()
    local file = dlf.open(CHECKPOINTS .. "training.pt")
    local column = file:read("column", "int8")
    equal({ column:to_table(), column:dtype(), column:origin() }, { { 1, 4, 7, 10 }, "int8", "allocated" })
    equal({ file:read("column"):fill(0):strides(), file:get("column"):get(1) }, { { 1 }, 1 })
    raises("a name is needed", file.read, file)
  end)

  test("read_all keeps the tree and the metadata, and outlives the file", function()
    local file = dlf.open(CHECKPOINTS .. "training.pt")
    local metadata, all = file:metadata(), file:read_all("float16")
    file:close()
    local run = all:unpack()
    equal({ run.epoch, run.losses:dtype(), run.model.steps:dtype() }, { 3, "float16", "int64" })
    equal(all:metadata(), metadata)
    raises("has been closed", file.read_all, file)
  end)

  test("read_into writes through views of any strides and dtype", function()
    local file, memory = dlf.open(CHECKPOINTS .. "weights.pt"), dlf.zeros({ 3, 4 }, "int16")
    local targets = { ["embed.weight"] = memory:transpose(1, 2), steps = dlf.zeros({}) }
    assert(file:read_into(targets) == targets)
    equal({ memory:transpose(1, 2):to_table(), targets.steps:get() }, { EMBED, 7 })
    dlf.open_bytes(dlf.serialize({ only = counting({ 4 }) })):read_into(memory:select(1, 3))
    equal(memory:select(1, 3):to_table(), { 0, 1, 2, 3 })
  end)

  test("read_into writes nothing unless every target can be written where it is", function()
    local file, steps = dlf.open(CHECKPOINTS .. "weights.pt"), dlf.zeros({})
    local function refused(text, name, target)
      raises(text, file.read_into, file, { steps = steps, [name] = target })
    end
    refused('targets["head.bias"] is a table; it must be a tensor', "head.bias", { 0, 0, 0, 0 })
    refused("read-only", "head.bias", dlf.zeros({ 4 }):read_only())
    refused("[5]", "head.bias", dlf.zeros({ 5 }))
    refused('"absent"', "absent", dlf.zeros({ 4 }))
    raises("targets is a bundle", file.read_into, file, file)
    equal(steps:get(), 0)
  end)

  test("a member may have the name of a method", function()
    local file = dlf.open_bytes(dlf.serialize({ read = counting({ 1 }), raw = counting({ 2 }) }))
    equal({ file:read("raw"):to_table(), file:unpack().read:to_table() }, { { 0, 1 }, { 0 } })
  end)
end
