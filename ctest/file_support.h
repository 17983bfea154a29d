// What the C tests of files share.
#ifndef DLFERRY_FILE_SUPPORT_H
#define DLFERRY_FILE_SUPPORT_H

#include "check.h"

#define FILES "tests/data/files/"
#define CHECKPOINTS "tests/data/checkpoints/"

// A tensor, a bundle's member or a file's member prints as `text`.
#define CHECK_PRINTS(t, text) check_prints(__FILE__, __LINE__, (t), (text))
#define CHECK_MEMBER(bundle, name, text) check_member(__FILE__, __LINE__, (bundle), (name), (text))
#define CHECK_FILE(path, name, text) check_file(__FILE__, __LINE__, (path), (name), (text))

static inline int32_t *ints(const dlf_tensor *t) { return dlf_data(t); }

// The int32 values 0 to 5, in two rows.
static inline dlf_tensor *ramp(void) {
  dlf_tensor *t;
  CHECK_OK(dlf_empty(DLF_INT32, 2, (int64_t[]){2, 3}, &t));
  for (int i = 0; i < 6; i++) ints(t)[i] = i;
  return t;
}

static inline dlf_bundle *opened(const char *path) {
  dlf_bundle *bundle;
  CHECK_OK(dlf_file_open(path, DLF_MAP_READ, &bundle));
  return bundle;
}

static inline dlf_dtype dtype_in(const dlf_bundle *bundle, const char *name) {
  dlf_desc desc;
  CHECK_OK(dlf_bundle_describe(bundle, name, &desc));
  return desc.dtype;
}

static inline void check_prints(const char *file, int line, const dlf_tensor *t, const char *text) {
  char printed[256];
  CHECK_OK(dlf_format(t, printed, sizeof printed, NULL));
  check_text(file, line, printed, text);
}

static inline void check_member(const char *file, int line, const dlf_bundle *bundle, const char *name,
                                const char *text) {
  dlf_tensor *t;
  check_status(file, line, name, dlf_bundle_get(bundle, name, &t), DLF_OK, "");
  check_prints(file, line, t, text);
  dlf_free(t);
}

static inline void check_file(const char *file, int line, const char *path, const char *name,
                              const char *text) {
  dlf_bundle *bundle = opened(path);
  check_member(file, line, bundle, name, text);
  dlf_bundle_close(bundle);
}

#endif
