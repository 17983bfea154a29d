#include "dotnet_host.h"

// coreclr_delegates.h uses size_t without including this.
#include <stddef.h>

#include <coreclr_delegates.h>
#include <dlfcn.h>
#include <hostfxr.h>
#include <limits.h>
#include <nethost.h>
#include <stdio.h>
#include <string.h>

static load_assembly_and_get_function_pointer_fn start_runtime(const char *assembly) {
  char path[PATH_MAX];
  size_t size = sizeof path;
  void *hostfxr = get_hostfxr_path(path, &size, NULL) == 0 ? dlopen(path, RTLD_NOW) : NULL;
  if (!hostfxr) return NULL;
  hostfxr_initialize_for_runtime_config_fn initialize =
      dlsym(hostfxr, "hostfxr_initialize_for_runtime_config");
  hostfxr_get_runtime_delegate_fn get_delegate = dlsym(hostfxr, "hostfxr_get_runtime_delegate");
  hostfxr_close_fn close_context = dlsym(hostfxr, "hostfxr_close");
  if (!initialize || !get_delegate || !close_context) return NULL;

  int stem = (int)(strlen(assembly) - strlen(".dll"));
  snprintf(path, sizeof path, "%.*s.runtimeconfig.json", stem, assembly);
  hostfxr_handle context = NULL;
  void *load = NULL;
  // A positive result is a success too: the runtime was already running.
  if (initialize(path, NULL, &context) < 0) return NULL;
  get_delegate(context, hdt_load_assembly_and_get_function_pointer, &load);
  close_context(context);
  return load;
}

dotnet_fn dotnet_function(const char *assembly, const char *type, const char *method) {
  static load_assembly_and_get_function_pointer_fn load;
  if (!load && !(load = start_runtime(assembly))) {
    fprintf(stderr, "cannot start .NET for %s; is DOTNET_ROOT set?\n", assembly);
    return NULL;
  }
  void *function = NULL;
  int result = load(assembly, type, method, UNMANAGEDCALLERSONLY_METHOD, NULL, &function);
  if (result != 0) {
    fprintf(stderr, "cannot load %s of %s from %s: 0x%08x\n", method, type, assembly, result);
    return NULL;
  }
  return function;
}
