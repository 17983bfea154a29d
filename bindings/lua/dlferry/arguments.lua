-- The arguments of a call at a location: pointers, tensors of ours or Torch7's, numbers, booleans and tables.
--
-- A `dlf_argument` only borrows, so all that it points to is kept until the call has returned.

local ffi = require("ffi")
local args = require("dlferry.args")
local native = require("dlferry.native")
local scaling = require("dlferry.scaling")
local tensor = require("dlferry.tensor")
local tree = require("dlferry.tree")

local argument_array = ffi.typeof("dlf_argument[?]")

local arguments = {}

--- Arguments that were given one by one: a list with its length `n`, since it may have a nil.
function arguments.listed(...)
  local list = { ... }
  list.n = select("#", ...)
  return list
end

--- The same from one table, whose list is in order and whose other keys name inputs. `names` has those by position.
function arguments.keyed(given)
  if not tree.is_table(given) then
    args.refuse(given, "arguments", "a table")
  end
  local list, keys = { n = 0, names = {} }, {}
  while given[list.n + 1] ~= nil do
    list.n = list.n + 1
    list[list.n] = given[list.n]
  end
  for key in pairs(given) do
    if type(key) ~= "number" then
      keys[#keys + 1] = args.text(key, "an argument's name")
    elseif key < 1 or key > list.n or key % 1 ~= 0 then
      native.fail("arguments has an entry at index %s, but a list counts from 1 and has no nil", key)
    end
  end
  table.sort(keys)
  for _, key in ipairs(keys) do
    list.n = list.n + 1
    list[list.n], list.names[list.n] = given[key], key
  end
  return list
end

-- Fills in one argument, and returns what it points to.
local function describe(raw, value, name, made)
  value = scaling.bridged(value, made)
  if type(value) == "number" then
    raw.number = value
  elseif args.class_of(value) == "pointer" then
    -- That module needs this one to load.
    raw.pointer = require("dlferry.pointer").handle(value, name)
  elseif tensor.is(value) then
    raw.tensor = tensor.handle(value, name)
  elseif tree.is_table(value) or type(value) == "boolean" or args.is_boxed(value) then
    local found = tree.flatten(value, name, function(leaf)
      return scaling.bridged(leaf, made)
    end)
    raw.nodes, raw.node_count = found.nodes, found.count
    return found
  else
    args.refuse(value, name, "a pointer, a tensor, a number or a table of tensors and numbers")
  end
  return value
end

--- The result of `action(count, raw)`, which must not be nil. `raw` is the C array of a list from `listed` or
--- `keyed`. Messages call each entry a `noun`.
function arguments.with(list, noun, action)
  return scaling.with_made(function(made)
    local raw, kept = argument_array(list.n), {}
    for at = 1, list.n do
      local name = list.names and list.names[at]
      raw[at - 1].name = name
      kept[at] = describe(raw[at - 1], list[at], name or ("%s %d"):format(noun, at), made)
    end
    return native.keeping(action(list.n, raw), raw, list, kept)
  end)
end

return arguments
