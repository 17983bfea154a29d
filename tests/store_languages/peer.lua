-- The Lua process of main.cpp's test, which describes the steps. Its argument is the store's name.

local dlf = require("dlferry")

local patient = { timeout = 120 }
local store = dlf.store((assert(arg[1])))

local turned = dlf.from_table({ { 0, 1, 2 }, { 3, 4, 5 } }, "int32"):transpose(1, 2)
local half = dlf.from_table({ 0.5 }, "float16")
store:put("lua/größe", turned, { metadata = "lua\0é" })
store:put("lua/bundle", { half = half, turned = turned }, { metadata = "lua\0é" })

for _, language in ipairs({ "cpp", "csharp", "lua" }) do
  local tensor = assert(store:get(language .. "/größe", patient))
  local bundle = assert(store:get(language .. "/bundle", patient))
  assert(tensor:origin() == "store" and tostring(tensor) == "⎡0 3⎤\n⎢1 4⎥\n⎣2 5⎦", language)
  assert(bundle:get("half"):get(1) == 0.5 and bundle:get("turned"):get(3, 1) == 2, language)
  assert(bundle:stored().metadata == language .. "\0é", language)
end
store:put("ready/lua", half)

local job = assert(store:take_oldest("job/", patient))
while job:get() >= 0 do
  store:seal(store:create("result/" .. job:stored().key, {}, "int64"):set(2 * job:get())):free()
  job:free()
  job = assert(store:take_oldest("job/", patient))
end

local unsealed = store:create("unsealed/lua", { 1000 }, "uint8")
store:put("holding/lua", half)
store:wait({ "never" }, patient)
unsealed:free()
job:free()
