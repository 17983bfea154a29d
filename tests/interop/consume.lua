-- consume.lua PRODUCER FILE: prints the tensor and writes it to the file.

local dlf = require("dlferry")
local ffi = require("ffi")

ffi.cdef([[
void *produce(const char *runtime, uintptr_t *address);
int deletions(const char *runtime);
]])
local producers = ffi.load(os.getenv("INTEROP_PRODUCERS"))
local runtime, file = arg[1], assert(io.open(arg[2], "wb"))

local function consume()
  local address = ffi.new("uintptr_t[1]")
  local t = dlf.import(producers.produce(runtime, address))
  assert(t:dtype() == "int32")
  print("ndim " .. t:ndim())
  print("shape " .. table.concat(t:shape(), " "))
  for i = 1, t:size(1) do
    for j = 1, t:size(2) do
      print(("(%d, %d) = %d"):format(i - 1, j - 1, t:get(i, j)))
      assert(file:write(ffi.string(ffi.new("int32_t[1]", t:get(i, j)), 4)))
    end
  end
  print(t:address() == address[0] and "in place" or "copied")
  print("deletions " .. producers.deletions(runtime))
  t:free()
end

consume()
collectgarbage()
print("deletions " .. producers.deletions(runtime))
assert(file:close())
