-- dlferry for LuaJIT: one tensor, every runtime, no copies.
--
-- This module and `dlferry.torch` are the public ones. Each part below returns its public functions,
-- and adds its methods to the tensor class.

local PARTS = {
  "dlferry.inspect",
  "dlferry.create",
  "dlferry.view",
  "dlferry.copy",
  "dlferry.elements",
  "dlferry.tables",
  "dlferry.file",
  "dlferry.save",
  "dlferry.store",
  "dlferry.plan_builder",
  "dlferry.location",
}

local dlferry = {}
for _, part in ipairs(PARTS) do
  for name, value in pairs(require(part)) do
    assert(dlferry[name] == nil, name)
    dlferry[name] = value
  end
end
return dlferry
