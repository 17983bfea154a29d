-- Prints the facts of the Lua binding that it loads: its modules' fields and its objects' methods.
-- Lua checks no call against a function, so of its parameters only their number matters.

local function describe(name, value)
  print(("%s: %s"):format(name, type(value)))
  local count = type(value) == "function" and debug.getinfo(value, "u").nparams or 0
  if count > 0 then
    print(("%s: parameters >= %d"):format(name, count))
  end
end

local function describe_fields(prefix, fields)
  for key, value in pairs(fields) do
    if key ~= "__index" and key ~= "__newindex" and not key:match("^_%w") then
      describe(prefix .. key, value)
    end
  end
end

-- Every kind of object is defined by a call to this module.
local define, classes = require("dlferry.class"), {}
package.loaded["dlferry.class"] = function(spec)
  classes[spec.name] = define(spec)
  return classes[spec.name]
end

-- The bridge's names do not depend on Torch7, which need not be installed.
package.loaded.torch = {}

for _, module in ipairs({ "dlferry", "dlferry.python", "dlferry.torch" }) do
  describe_fields(module .. ".", require(module))
end
for name, class in pairs(classes) do
  describe_fields(name .. ":", class.methods)
  describe_fields(name .. ":", class.metatable)
end
