// Another DLPack producer, written against dlpack.h alone, whose deleters count their calls.
#ifndef DLFERRY_PRODUCER_H
#define DLFERRY_PRODUCER_H

#include <dlpack/dlpack.h>

#include "check.h"

// A `dlf_release_fn` whose context is an int.
static inline void count_release(void *releases) {
  __atomic_fetch_add((int *)releases, 1, __ATOMIC_RELAXED);
}

static inline void delete_versioned(DLManagedTensorVersioned *self) {
  count_release(self->manager_ctx);
  free(self);
}

static inline void delete_legacy(DLManagedTensor *self) {
  count_release(self->manager_ctx);
  free(self);
}

static inline DLTensor as_dltensor(dlf_desc desc) {
  DLTensor tensor;
  memcpy(&tensor, &desc, sizeof tensor);
  return tensor;
}

static inline DLManagedTensorVersioned *produce(dlf_desc desc, int *releases) {
  DLManagedTensorVersioned *made = (DLManagedTensorVersioned *)calloc(1, sizeof *made);
  CHECK(made);
  made->version.major = DLPACK_MAJOR_VERSION;
  made->version.minor = DLPACK_MINOR_VERSION;
  made->manager_ctx = releases;
  made->deleter = delete_versioned;
  made->dl_tensor = as_dltensor(desc);
  return made;
}

static inline DLManagedTensor *produce_legacy(dlf_desc desc, int *releases) {
  DLManagedTensor *made = (DLManagedTensor *)calloc(1, sizeof *made);
  CHECK(made);
  made->manager_ctx = releases;
  made->deleter = delete_legacy;
  made->dl_tensor = as_dltensor(desc);
  return made;
}

// Row-major elements in ordinary memory.
static inline dlf_desc on_cpu(void *data, dlf_dtype dtype, int32_t ndim, const int64_t *shape) {
  dlf_desc desc = {data, {DLF_DEVICE_CPU, 0}, ndim, dtype, shape, NULL, 0};
  return desc;
}

// What `dlf_format` prints, valid until the next call.
static inline const char *printed(const dlf_tensor *t) {
  static char text[4096];
  size_t length;
  CHECK_OK(dlf_format(t, text, sizeof text, &length));
  CHECK_EQ(strlen(text), length);
  return text;
}

#ifndef __cplusplus
#define DIMS(...) ((const int64_t[]){__VA_ARGS__})
#endif

#endif
