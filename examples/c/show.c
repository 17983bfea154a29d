// Prints every tensor in a file, reading only the elements shown: `show FILE`.
#include <dlferry.h>
#include <stdio.h>
#include <stdlib.h>

static dlf_status print(const dlf_tensor *t) {
  size_t length;
  dlf_status status = dlf_format(t, NULL, 0, &length);
  if (status != DLF_OK) return status;
  char *text = malloc(length + 1);
  if (!text) abort();
  status = dlf_format(t, text, length + 1, NULL);
  if (status == DLF_OK) puts(text);
  free(text);
  return status;
}

int main(int count, char **arguments) {
  dlf_bundle *file;
  if (count != 2 || dlf_file_open(arguments[1], DLF_MAP_READ, &file) != DLF_OK) {
    fprintf(stderr, "%s\n", count != 2 ? "usage: show FILE" : dlf_last_error());
    return 1;
  }
  int failed = 0;
  for (size_t i = 0; i < dlf_bundle_count(file); i++) {
    const char *name = dlf_bundle_name(file, i);
    dlf_tensor *t;
    if (*name) puts(name);
    // One member that cannot be read does not stop the others.
    if (dlf_bundle_get(file, name, &t) != DLF_OK || print(t) != DLF_OK) {
      fprintf(stderr, "%s\n", dlf_last_error());
      failed = 1;
    }
    dlf_free(t);
  }
  dlf_bundle_close(file);
  return failed;
}
