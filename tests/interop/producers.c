// The C producer uses only dlpack.h. The other two are started inside the caller's process.

#include "producers.h"

#include <dlpack/dlpack.h>
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "dotnet_host.h"

struct made {
  DLManagedTensorVersioned managed;
  int64_t shape[2];
  int32_t values[6];
};

static int deleted;

static void delete_made(DLManagedTensorVersioned *managed) {
  deleted++;
  free(managed->manager_ctx);
}

static DLManagedTensorVersioned *produce_in_c(uintptr_t *address) {
  struct made *made = malloc(sizeof *made);
  if (!made) exit(1);
  *made = (struct made){
      .managed = {.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
                  .manager_ctx = made,
                  .deleter = delete_made,
                  .dl_tensor = {.data = made->values,
                                .device = {kDLCPU, 0},
                                .ndim = 2,
                                .dtype = {kDLInt, 32, 1},
                                .shape = made->shape}},
      .shape = {3, 2},
      .values = {0, 1, 2, 3, 4, 5},
  };
  *address = (uintptr_t)made->values;
  return &made->managed;
}

static dotnet_fn csharp(const char *method) {
  dotnet_fn function =
      dotnet_function(getenv("INTEROP_ASSEMBLY"), "Interop.Exports, Interop", method);
  if (!function) exit(1);
  return function;
}

// Calls a function of produce.lua, and leaves its two results at the top of the stack.
static lua_State *call_lua(const char *function) {
  static lua_State *lua;
  int failed = 0;
  if (!lua) {
    lua = luaL_newstate();
    luaL_openlibs(lua);
    failed = luaL_dofile(lua, "tests/interop/produce.lua");
  }
  if (!failed) {
    lua_getfield(lua, 1, function);
    failed = lua_pcall(lua, 0, 2, 0);
  }
  if (failed) {
    fprintf(stderr, "%s\n", lua_tostring(lua, -1));
    exit(1);
  }
  return lua;
}

DLManagedTensorVersioned *produce(const char *runtime, uintptr_t *address) {
  if (strcmp(runtime, "c") == 0) return produce_in_c(address);
  if (strcmp(runtime, "csharp") == 0) {
    return ((DLManagedTensorVersioned * (*)(uintptr_t *)) csharp("Produce"))(address);
  }
  lua_State *lua = call_lua("produce");
  *address = (uintptr_t)lua_tonumber(lua, -1);
  return (DLManagedTensorVersioned *)(uintptr_t)lua_tonumber(lua, -2);
}

int deletions(const char *runtime) {
  if (strcmp(runtime, "c") == 0) return deleted;
  if (strcmp(runtime, "csharp") == 0) return ((int (*)(void))csharp("Deletions"))();
  return (int)lua_tointeger(call_lua("deletions"), -2);
}
