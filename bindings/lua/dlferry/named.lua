-- Tables from names to members, as C arrays. The names are sorted, so that equal tables give equal results.

local ffi = require("ffi")
local args = require("dlferry.args")
local tensor = require("dlferry.tensor")
local tree = require("dlferry.tree")

local named = {}

local function sorted_names(members)
  local names = {}
  for name in pairs(members) do
    names[#names + 1] = args.text(name, "a member's name")
  end
  table.sort(names)
  return names
end

--- From a table of `{ shape = ..., dtype = ... }`: the names, their descriptions as a C array, and the
--- shapes that those point to.
function named.declared(members)
  if not tree.is_table(members) then
    args.refuse(members, "members", "a table from names to { shape = ..., dtype = ... }")
  end
  local names, shapes = sorted_names(members), {}
  local descs = ffi.new("dlf_desc[?]", #names)
  for at, name in ipairs(names) do
    local member, route, desc = members[name], "members" .. args.step(name), descs[at - 1]
    if not tree.is_table(member) or member.shape == nil then
      args.refuse(member, route, "{ shape = ..., dtype = ... }")
    end
    args.options(member, { shape = true, dtype = true })
    desc.ndim, shapes[at] = args.integers(member.shape, route .. ".shape")
    desc.shape, desc.dtype = shapes[at], args.dtype(member.dtype or "float64")
  end
  return names, descs, shapes
end

--- From a table of tensors: their count, and C arrays of their names and handles, which are valid while
--- the table is alive. `route` is what messages call the table.
function named.tensors(tensors, route)
  local names = sorted_names(tensors)
  local count, texts = args.texts(names, "names")
  local handles = tensor.borrowed(count)
  for at, name in ipairs(names) do
    handles[at - 1] = tensor.handle(tensors[name], route .. args.step(name))
  end
  return count, texts, handles
end

return named
