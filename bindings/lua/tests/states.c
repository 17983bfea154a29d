// A host with many Lua states, which each run argv[1]: four at once on threads, and then two in turn.

#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <stdlib.h>

static void *run(void *source) {
  lua_State *lua = luaL_newstate();
  luaL_openlibs(lua);
  if (luaL_dostring(lua, source)) {
    puts(lua_tostring(lua, -1));
    exit(1);
  }
  lua_close(lua);
  return NULL;
}

int main(int argc, char **argv) {
  pthread_t threads[4];
  if (argc != 2) return 2;
  for (int at = 0; at < 4; at++) pthread_create(&threads[at], NULL, run, argv[1]);
  for (int at = 0; at < 4; at++) pthread_join(threads[at], NULL);
  run(argv[1]);
  run(argv[1]);
  return 0;
}
