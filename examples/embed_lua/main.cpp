// A C++ program that embeds LuaJIT, and passes tensors both ways. Run it with `make example-embed-lua`.
//
// A tensor crosses as a DLPack handle, which its receiver owns. The program links dlferry, so the Lua
// module uses that same copy.

#include <cstdint>
#include <dlferry.hpp>
#include <iostream>
#include <lua.hpp>
#include <memory>
#include <stdexcept>
#include <vector>

namespace {

// Pushes a share of a tensor, which the script must pass to `dlf.import`.
void push_tensor(lua_State *lua, const dlf::Tensor &tensor) {
  lua_pushlightuserdata(lua, tensor.share().release());
}

// Pops what a script's `t:export()` gave. It is a cdata, and Lua's pointer is to the handle in it.
dlf::Tensor pop_tensor(lua_State *lua) {
  constexpr int cdata = 10;
  if (lua_type(lua, -1) != cdata) throw std::runtime_error("the script returned no handle");
  dlf_tensor *handle = *static_cast<dlf_tensor *const *>(lua_topointer(lua, -1));
  lua_pop(lua, 1);
  return dlf::Tensor::from_dlpack(handle);
}

void check(lua_State *lua, int status) {
  if (status != 0) throw std::runtime_error(lua_tostring(lua, -1));
}

// Gives the script's function a frame, and returns the tensor that it makes.
dlf::Tensor run_script(const char *path, const dlf::Tensor &frame) {
  const std::unique_ptr<lua_State, decltype(&lua_close)> state(luaL_newstate(), lua_close);
  lua_State *lua = state.get();
  if (!lua) throw std::bad_alloc();
  luaL_openlibs(lua);
  check(lua, luaL_dofile(lua, path));
  push_tensor(lua, frame);
  check(lua, lua_pcall(lua, 1, 1, 0));
  return pop_tensor(lua);
}

}  // namespace

int main(int argc, char **argv) try {
  if (argc != 2) throw std::runtime_error("usage: embed_lua SCRIPT");
  const auto frame = dlf::Tensor::wrap(std::vector<std::uint8_t>{10, 20, 30, 40, 50, 60}, {2, 3});
  const dlf::Tensor sums = run_script(argv[1], frame);
  std::cout << "C++ sees Lua's writes:\n" << frame << '\n';
  std::cout << "Lua's tensor outlives its state: " << sums << '\n';
} catch (const std::exception &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
