// One allocation for each handle, and a status when it fails. This program replaces glibc's malloc
// to count and to fail, so valgrind, which does the same, does not run it.
#include "producer.h"

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);

static long allocations;
static bool fail_next;

#if !CHECK_SANITIZED
static bool allowed(void) {
  bool fail = fail_next;
  allocations++, fail_next = false;
  return !fail;
}

void *malloc(size_t size) { return allowed() ? __libc_malloc(size) : NULL; }
void *calloc(size_t count, size_t size) { return allowed() ? __libc_calloc(count, size) : NULL; }
#endif

static int32_t values[6];
static int releases;

// The first handle is kept, so that no block freed earlier can be used again.
#define CHECK_ALLOCATES_ONCE(call)                         \
  do {                                                     \
    dlf_tensor *out, *kept[2];                             \
    CHECK_OK(call);                                        \
    kept[0] = out, allocations = 0;                        \
    CHECK_OK(call);                                        \
    CHECK_EQ(allocations, 1);                              \
    kept[1] = out, fail_next = true;                       \
    CHECK_FAILS(call, DLF_E_NO_MEMORY, "cannot allocate"); \
    CHECK(!out);                                           \
    dlf_free(kept[0]), dlf_free(kept[1]);                  \
  } while (0)

static void count_only(DLManagedTensorVersioned *self) { count_release(self->manager_ctx); }

static void each_handle_is_one_allocation_that_may_fail(void) {
  if (CHECK_SANITIZED) skip("a sanitizer has its own malloc");
  dlf_desc desc = on_cpu(values, DLF_INT32, 2, DIMS(3, 2));
  desc.strides = DIMS(2, 1);
  DLManagedTensorVersioned theirs = {{1, 3}, &releases, count_only, 0, as_dltensor(desc)};
  CHECK_ALLOCATES_ONCE(dlf_empty(DLF_INT32, 2, desc.shape, &out));
  CHECK_ALLOCATES_ONCE(dlf_zeros(DLF_INT32, 2, desc.shape, &out));
  CHECK_ALLOCATES_ONCE(dlf_wrap(&desc, sizeof values, 0, count_release, &releases, &out));
  CHECK_ALLOCATES_ONCE(dlf_import(&theirs, &out));
  CHECK_EQ(releases, 6);

  dlf_tensor *t;
  CHECK_OK(dlf_import(&theirs, &t));
  CHECK_ALLOCATES_ONCE(dlf_share(t, &out));
  CHECK_ALLOCATES_ONCE(dlf_select(t, 0, 1, &out));
  CHECK_ALLOCATES_ONCE(dlf_slice(t, 0, 0, 3, 2, &out));
  CHECK_ALLOCATES_ONCE(dlf_transpose(t, 0, 1, &out));
  CHECK_ALLOCATES_ONCE(dlf_flip(t, 0, &out));
  CHECK_ALLOCATES_ONCE(dlf_unsqueeze(t, 0, &out));
  CHECK_ALLOCATES_ONCE(dlf_squeeze_all(t, &out));
  dlf_tensor *row;
  CHECK_OK(dlf_slice(t, 0, 0, 1, 1, &row));
  CHECK_ALLOCATES_ONCE(dlf_squeeze(row, 0, &out));
  dlf_free(row);
  CHECK_ALLOCATES_ONCE(dlf_reshape(t, 1, DIMS(-1), &out));
  CHECK_ALLOCATES_ONCE(dlf_broadcast(t, 3, DIMS(2, 3, 2), &out));
  CHECK_ALLOCATES_ONCE(dlf_bitcast(t, DLF_UINT8, &out));
  CHECK_ALLOCATES_ONCE(dlf_require(t, DLF_NEED_CONTIGUOUS, 0, &out));
  dlf_free(t);
  CHECK_EQ(releases, 7);
}

static dlf_tensor *zeros(dlf_dtype dtype, int32_t ndim, const int64_t *shape) {
  dlf_tensor *t;
  CHECK_OK(dlf_zeros(dtype, ndim, shape, &t));
  return t;
}

static void a_scaled_copy_or_a_gather_allocates_only_its_result(void) {
  if (CHECK_SANITIZED) skip("a sanitizer has its own malloc");
  dlf_tensor *t = zeros(DLF_UINT8, 2, DIMS(3, 2)), *dst = zeros(DLF_FLOAT32, 2, DIMS(3, 2));
  dlf_tensor *indices = zeros(DLF_INT32, 1, DIMS(3));
  const dlf_scaling scaling = {.struct_size = sizeof scaling, .scale = 2, .shift = 1};
  CHECK_ALLOCATES_ONCE(dlf_scaled(t, &scaling, 0, &out));
  CHECK_ALLOCATES_ONCE(dlf_gather(t, indices, &scaling, 0, &out));
  allocations = 0;
  CHECK_OK(dlf_copy_scaled(dst, t, &scaling));
  CHECK_OK(dlf_copy_scaled(dst, dst, &scaling));
  CHECK_EQ(allocations, 0);
  dlf_free(t), dlf_free(dst), dlf_free(indices);
}

// The result is 2^61 bytes, which no system grants.
static void a_join_too_large_for_memory_is_a_status(void) {
  if (CHECK_SANITIZED) skip("a sanitizer has its own malloc");
  dlf_tensor *one = zeros(DLF_UINT8, 0, NULL), *many, *out;
  CHECK_OK(dlf_broadcast(one, 1, DIMS(INT64_C(1) << 60), &many));
  const dlf_tensor *parts[] = {many, many};
  CHECK_FAILS(dlf_stack(2, parts, 0, NULL, 0, &out), DLF_E_NO_MEMORY, "cannot allocate");
  CHECK_FAILS(dlf_concat(2, parts, 0, NULL, 0, &out), DLF_E_NO_MEMORY, "cannot allocate");
  CHECK(!out);
  dlf_free(one), dlf_free(many);
}

int main(void) {
  RUN(each_handle_is_one_allocation_that_may_fail);
  RUN(a_scaled_copy_or_a_gather_allocates_only_its_result);
  RUN(a_join_too_large_for_memory_is_a_status);
  return finish();
}
