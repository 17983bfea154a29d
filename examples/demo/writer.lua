-- LuaJIT's part: it takes C#'s view, prints it and writes to its first element.

local dlf = require("dlferry")

local writer = {}
local view

-- Every dtype holds 4 and 2 exactly, apart from bool. The new value must differ from the old one.
local function other_than(old)
  if type(old) == "boolean" then
    return old and 0 or 1
  end
  return tonumber(old) == 4 and 2 or 4
end

--- Consumes a handle. Returns the address that it saw, and the value that it wrote if it could.
function writer.write(handle)
  view = dlf.import(handle)
  print(("Lua  takes the view at 0x%x"):format(view:address()))
  print(view)
  if view:numel() == 0 then
    print("Lua  has no element to write to")
    return view:address()
  end
  local first = view:as_strided({}, {})
  local value = other_than(first:get())
  first:set(value)
  first:free()
  print(("Lua  writes %d to the view's first element"):format(value))
  return view:address(), value
end

function writer.finish()
  view:free()
end

return writer
