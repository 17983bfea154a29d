local dlf = require("dlferry")
local support = require("support")

local equal, raises = support.equal, support.raises

return function(test)
  test("a draft starts as zeros, and has its name only once it is committed", function()
    local path = support.path(".npy")
    local draft = dlf.create(path, { 2, 2 }, "int32")
    local t = draft:tensor():set(1, 2, 5)
    equal(io.open(path), nil)
    draft:commit()
    draft:abort()
    t:set(2, 1, 6):free()
    equal(dlf.load(path):to_table(), { { 0, 5 }, { 6, 0 } })
    raises("committed or aborted", draft.commit, draft)
    raises("committed or aborted", draft.tensor, draft)
  end)

  test("a bundle is filled in place, with metadata", function()
    local path, members = support.path(), { x = { shape = { 2 }, dtype = "uint8" }, y = { shape = {} } }
    local draft = dlf.create_bundle(path, members, { format = "safetensors", metadata = { k = "v" }, sync = false })
    for _, t in draft:bundle():pairs() do
      t:fill(3)
    end
    raises("not of one tensor", draft.tensor, draft)
    draft:commit()
    local file = dlf.open(path)
    equal({ file:get("x"):to_table(), file:get("y"):dtype(), file:metadata() }, { { 3, 3 }, "float64", { k = "v" } })
  end)

  test("a draft that is aborted or collected leaves the old file", function()
    local path = support.write("old", ".npy")
    local draft = dlf.create(path, { 2 })
    local t = draft:tensor()
    draft:abort()
    dlf.create(path, { 2 })
    support.collect()
    equal({ support.read(path), t:fill(1):to_table() }, { "old", { 1, 1 } })
  end)

  test("what cannot be filled in place is refused", function()
    raises("exists", dlf.create, support.write("old", ".npy"), { 2 }, nil, { overwrite = false })
    raises("npz", dlf.create, support.path(".npz"), { 2 })
    raises("dlferry: shape is a table", dlf.create, support.path(".npy"), { x = { 2 } })
    raises('no option "compress"', dlf.create, support.path(".npy"), { 2 }, nil, { compress = true })
  end)
end
