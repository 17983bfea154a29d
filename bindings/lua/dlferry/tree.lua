-- Nested tables to and from the library's trees, which a store, a file or a location keeps as bundles.
--
-- A table whose keys are exactly 1 to n is a list. Any other is a dict that keeps its keys, so every
-- table comes back with the entries that it had.

local ffi = require("ffi")
local args = require("dlferry.args")
local class = require("dlferry.class")
local codec = require("dlferry.codec")
local json = require("dlferry.json")
local native = require("dlferry.native")
local tensor = require("dlferry.tensor")

local C = native.C
local node_array, uint64 = ffi.typeof("dlf_tree_node[?]"), ffi.typeof("uint64_t")

local tree = class({ name = "tree", ctype = "dlf_tree", closed = "freed", close = C.dlf_tree_free })

--- Whether `value` is a table of data, and not null or one of the binding's objects.
function tree.is_table(value)
  return type(value) == "table" and value ~= json.null and not args.class_of(value)
end

-- Keys are sorted, so that equal tables are stored alike.
local KEY_RANKS = { number = 1, cdata = 2, string = 3, boolean = 4, table = 5 }

local function precedes(a, b)
  local kind = type(a)
  if kind ~= type(b) then
    return KEY_RANKS[kind] < KEY_RANKS[type(b)]
  elseif kind == "number" or kind == "string" then
    return a < b
  end
  return tostring(a) < tostring(b)
end

-- The route to a node, as Lua would spell it. A dict's key has no entry in `found.keys`.
local function route(found, at)
  return at == 0 and found.name or route(found, found.parents[at]) .. args.step(found.keys[at])
end

-- A table's keys in order, and whether they are those of a list.
local function keys_of(found, at)
  local keys, listed, last = {}, true, 0
  for key in next, found.values[at] do
    local kind = type(key)
    if kind == "number" and key >= 1 and key % 1 == 0 then
      last = math.max(last, key)
    elseif kind == "string" or kind == "number" or kind == "boolean" or args.is_boxed(key) or key == json.null then
      listed = false
    else
      args.refuse(key, route(found, at) .. args.step(nil), "a string, a number, a boolean or null")
    end
    keys[#keys + 1] = key
  end
  listed = listed and last > 0 and last == #keys
  if listed then
    for index = 1, last do
      keys[index] = index
    end
  else
    table.sort(keys, precedes)
  end
  return keys, listed
end

-- Numbers a value and all that is in it. `found.open` has the place of each table that it is inside.
local function survey(found, value, parent, key, depth)
  local at = found.count
  if found.convert then
    value = found.convert(value)
  end
  found.count, found.values[at], found.parents[at], found.keys[at] = at + 1, value, parent, key
  if not tree.is_table(value) then
    return
  elseif found.open[value] then
    native.fail("%s is %s again; a tree cannot have a cycle", route(found, at), route(found, found.open[value]))
  elseif depth == C.DLF_TREE_MAX_DEPTH then
    native.fail("%s is nested deeper than %d, the limit", route(found, at), depth)
  end
  local keys, listed = keys_of(found, at)
  found.open[value], found.sizes[at], found.lists[at] = at, #keys, listed
  for _, each in ipairs(keys) do
    if not listed then
      survey(found, each, at, nil, depth + 1)
    end
    survey(found, rawget(value, each), at, each, depth + 1)
  end
  found.open[value] = nil
end

--- Lua has one kind of number. It is an integer if that says the same, which -0 does not.
function tree.is_whole(number)
  return number % 1 == 0 and math.abs(number) <= args.EXACT and 1 / number ~= -math.huge
end

local function describe(node, found, at)
  local value = found.values[at]
  local kind = type(value)
  if kind == "string" then
    node.kind, node.text, node.size = C.DLF_TREE_STRING, value, #value
  elseif kind == "number" and not tree.is_whole(value) then
    node.kind, node.number = C.DLF_TREE_FLOAT, value
  elseif kind == "number" or args.is_boxed(value) then
    node.kind, node.integer = ffi.istype(uint64, value) and C.DLF_TREE_UINT or C.DLF_TREE_INT, value
  elseif kind == "boolean" then
    node.kind, node.integer = C.DLF_TREE_BOOL, value and 1 or 0
  elseif found.sizes[at] then
    node.kind, node.size = found.lists[at] and C.DLF_TREE_LIST or C.DLF_TREE_DICT, found.sizes[at]
  elseif tensor.is(value) then
    node.kind, node.tensor = C.DLF_TREE_TENSOR, tensor.handle(value, value._box[0] == nil and route(found, at) or nil)
    found.nbytes = found.nbytes + tonumber(C.dlf_nbytes(node.tensor))
  elseif rawequal(value, json.null) then
    node.kind = C.DLF_TREE_NULL
  else
    local expected = "a dlferry tensor, a table, a number, a string, a boolean or null"
    native.fail("%s is %s; it must be %s", route(found, at), args.show(value), expected)
  end
end

--- A table of a value's `nodes`, their `count` and its tensors' `nbytes`, which keeps alive all that the nodes point
--- to. Messages call the value `name`. If there is a `convert`, its result stands for each value.
function tree.flatten(root, name, convert)
  local found = { count = 0, nbytes = 0, values = {}, parents = {}, keys = {}, sizes = {}, lists = {}, open = {} }
  found.name, found.convert = name, convert
  survey(found, root, nil, nil, 0)
  found.nodes = node_array(found.count)
  for at = 0, found.count - 1 do
    describe(found.nodes[at], found, at)
  end
  return found
end

--- Calls `use(count, nodes)` with the nodes of a tensor or a table, and raises the failure that it
--- returns. The result is the number of bytes in the tensors.
function tree.pack(root, use)
  if not (tensor.is(root) or tree.is_table(root)) then
    args.refuse(root, "value", "a tensor or a table of data, such as a bundle's unpack()")
  end
  local found = tree.flatten(root, "value")
  if native.keeping(use(found.count, found.nodes), found) ~= C.DLF_OK then
    local message = native.last_error():gsub("^dlferry: nodes%[(%d+)%]", function(at)
      return "dlferry: " .. route(found, tonumber(at))
    end)
    error(message, 0)
  end
  return found.nbytes
end

local function field_reader(name, dtype)
  local offset, read = ffi.offsetof("dlf_tree_node", name), codec.of(dtype).read
  return function(node)
    return read(ffi.cast("const uint8_t *", node) + offset, 0)
  end
end

local LEAVES = {
  [C.DLF_TREE_INT] = field_reader("integer", C.DLF_INT64),
  [C.DLF_TREE_UINT] = field_reader("integer", C.DLF_UINT64),
  [C.DLF_TREE_FLOAT] = field_reader("number", C.DLF_FLOAT64),
  [C.DLF_TREE_NULL] = function()
    return json.null
  end,
  [C.DLF_TREE_BOOL] = function(node)
    return node.integer ~= 0
  end,
  [C.DLF_TREE_STRING] = function(node)
    return ffi.string(node.text, node.size)
  end,
  [C.DLF_TREE_TENSOR] = function(node, lend)
    local box = tensor.box()
    return lend(tensor.adopt_storage(box, C.dlf_share(node.tensor, box)))
  end,
}

-- The value that starts at a node, and the node after it.
local function read(node, lend)
  local kind, rest = node.kind, node + 1
  if LEAVES[kind] then
    return LEAVES[kind](node, lend), rest
  elseif kind ~= C.DLF_TREE_LIST and kind ~= C.DLF_TREE_TUPLE and kind ~= C.DLF_TREE_DICT then
    native.fail("the tree has a value of kind %d, which is newer than this binding", kind)
  end
  local result = {}
  for index = 1, tonumber(node.size) do
    local key = index
    if kind == C.DLF_TREE_DICT then
      key, rest = read(rest, lend)
      if key ~= key then
        native.fail("the tree has NaN as a key, which a Lua table cannot have")
      end
    end
    result[key], rest = read(rest, lend)
  end
  return result, rest
end

--- The tree of a bundle's handle. Each tensor in it is what `lend(t)` returns.
function tree.unpack(bundle, lend)
  local box = tree.box()
  local opened = tree.adopt(box, C.dlf_bundle_unpack(bundle, box))
  local ok, result = pcall(read, C.dlf_tree_nodes(box[0], nil), lend)
  tree.close(opened)
  if not ok then
    error(result, 0)
  end
  return result
end

return tree
