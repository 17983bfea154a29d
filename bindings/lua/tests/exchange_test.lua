local dlf = require("dlferry")
local ffi = require("ffi")
local peer = require("peer")
local support = require("support")

local equal, raises = support.equal, support.raises
local CPU, CUDA = 1, 2

local function count_releases()
  support.collect()
  local before = peer.peer_releases()
  return function()
    return peer.peer_releases() - before
  end
end

return function(test)
  test("a C tensor is read in place, and deleted once after its last view", function()
    local releases = count_releases()
    local t = dlf.import(peer.peer_make(1, CPU, 3))
    equal({ t:ndim(), t:shape(), t:strides(), t:dtype(), t:origin() }, { 2, { 3, 2 }, { 2, 1 }, "int32", "imported" })
    equal(t:to_table(), { { 0, 1 }, { 2, 3 }, { 4, 5 } })
    local row = t:select(1, 3)
    t:free()
    t:free()
    equal({ releases(), row:get(2) }, { 0, 5 })
    row:free()
    support.collect()
    equal(releases(), 1)
  end)

  test("a forgotten import is deleted by the collector", function()
    local releases = count_releases()
    dlf.import(peer.peer_make(1, CPU, 3))
    dlf.import_legacy(peer.peer_make_legacy())
    support.collect()
    equal(releases(), 2)
  end)

  test("a handle may be given as a number or a boxed address", function()
    local t = support.counting({ 3, 2 }, "int32")
    equal(dlf.import(ffi.cast("uintptr_t", t:export())):address(), t:address())
    equal(dlf.import(tonumber(ffi.cast("uintptr_t", t:export()))):address(), t:address())
  end)

  test("C reads and writes a Lua buffer, and may free it on another thread", function()
    local released = 0
    local t = dlf.wrap(ffi.new("int32_t[6]", 0, 1, 2, 3, 4, 5), { 3, 2 }, "int32", {
      release = function(buffer)
        released = released + 1
        equal(buffer[5], 50)
      end,
    })
    local view = t:transpose(1, 2)
    local exported = view:export()
    view:free()
    peer.peer_element(exported, 1, 2)[0] = 50
    equal(t:get(3, 2), 50)
    t:free()
    support.collect()
    equal({ released, peer.peer_element(exported, 0, 1)[0] }, { 0, 2 })
    peer.peer_free_on_another_thread(exported)
    support.collect()
    equal(released, 1)
  end)

  test("the legacy struct goes both ways, and does not drop read-only unasked", function()
    local t = dlf.import_legacy(peer.peer_make_legacy())
    raises("read-only", t.export_legacy, t:read_only())
    local exported = t:read_only():export_legacy({ drop_read_only = true })
    equal(peer.peer_element_legacy(exported, 2, 1)[0], 5)
    peer.peer_free_legacy(exported)
  end)

  test("an export meets its consumer's needs", function()
    local reversed = support.counting({ 4 }):slice(1, nil, nil, -1)
    equal(dlf.import(reversed:export()):strides(), { -1 })
    local forward = dlf.import(reversed:export({ forward = true }))
    equal({ forward:strides(), forward:to_table() }, { { 1 }, { 3, 2, 1, 0 } })
    raises("copy", reversed.export, reversed, { forward = true, copy = false })
  end)

  test("a refused import names the cause and is deleted once", function()
    local releases = count_releases()
    raises("version", dlf.import, peer.peer_make(2, CPU, 3))
    raises("-3", dlf.import, peer.peer_make(1, CPU, -3))
    raises("NULL", dlf.import, ffi.cast("void *", 0))
    raises("a pointer or an address", dlf.import, nil)
    raises("a pointer or an address", dlf.import, io.stdout)
    support.collect()
    equal(releases(), 2)
  end)

  test("a GPU tensor is viewed but never touched", function()
    local t = dlf.import(peer.peer_make(1, CUDA, 3))
    equal({ t:select(1, 2):device() }, { "cuda", 0 })
    raises("cuda", t.get, t, 1, 1)
    raises("cuda", t.set, t, 1, 1, 0)
    raises("cuda", t.to_table, t)
    raises("cuda", t.clone, t)
    raises("cuda", t.fill, t, 0)
    assert(tostring(t):find("cuda"))
  end)
end
