// dlferry: one tensor, every runtime, no copies.
// Generated from src/capi by `make generate`; do not edit.
//
// Rules, for every function
//  1. A tensor handle is a DLPack DLManagedTensorVersioned*. It has one owner and is freed once. A
//     DLPack consumer that is given it becomes that owner. To keep yours, give away one from
//     dlf_share(), or from dlf_require() if the consumer accepts only some layouts.
//  2. A handle's metadata never changes. Its storage (an allocation, a wrapped range, a file member
//     or a store object) is counted, and lives until the last handle, view or export is freed, in
//     any order, even after its bundle or store is closed. The release runs on that last thread,
//     with no lock of ours held. Releases that it causes in turn run after it, in a loop, so a long
//     chain of imports cannot overflow the stack.
//  3. `const T *` arguments are borrowed. An argument named `consumes` is consumed even on failure.
//  4. Sharing, views, dlf_require, dlf_export_legacy and questions about a tensor's own mapping or
//     store object need a handle made by this copy of the library (DLF_E_INVALID otherwise), and
//     dlf_import() makes one. The other functions accept any producer's.
//  5. A failure returns a non-zero status, sets each output handle to NULL, and leaves a message in
//     dlf_last_error(). An output may be the variable that held a consumed input. Nothing aborts or
//     unwinds. As with any mapping, truncating a file that is being viewed can raise SIGBUS.
//  6. Every function is thread-safe, except freeing or closing what another call is using. Each
//     *_free and *_close accepts NULL.
//  7. An options pointer may be NULL, and a zero field means the default. Options start with
//     struct_size, so that they can grow. Unknown flags and non-zero unknown bytes are
//     DLF_E_INVALID.
//  8. Strings are UTF-8 and end with a NUL. Strides count elements. A negative axis or index counts
//     from the end. A timeout_ms of 0 does not wait, and DLF_FOREVER has no limit.
//  9. Device memory is never touched, and no stream is synchronised.

#ifndef DLFERRY_H
#define DLFERRY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Only the tags are declared, so this header compiles alone and beside any dlpack.h.
struct DLManagedTensor;
struct DLManagedTensorVersioned;

// DLPack's `DLDataTypeCode` values, for the low byte of a `dlf_dtype`.
#define DLF_CODE_INT 0

#define DLF_CODE_UINT 1

#define DLF_CODE_FLOAT 2

#define DLF_CODE_OPAQUE_HANDLE 3

#define DLF_CODE_BFLOAT 4

#define DLF_CODE_COMPLEX 5

#define DLF_CODE_BOOL 6

#define DLF_CODE_FLOAT8_E3M4 7

#define DLF_CODE_FLOAT8_E4M3 8

#define DLF_CODE_FLOAT8_E4M3B11FNUZ 9

#define DLF_CODE_FLOAT8_E4M3FN 10

#define DLF_CODE_FLOAT8_E4M3FNUZ 11

#define DLF_CODE_FLOAT8_E5M2 12

#define DLF_CODE_FLOAT8_E5M2FNUZ 13

#define DLF_CODE_FLOAT8_E8M0FNU 14

#define DLF_CODE_FLOAT6_E2M3FN 15

#define DLF_CODE_FLOAT6_E3M2FN 16

#define DLF_CODE_FLOAT4_E2M1FN 17

// DLPack's `DLDeviceType` values, for `dlf_device.type`.
#define DLF_DEVICE_CPU 1

#define DLF_DEVICE_CUDA 2

#define DLF_DEVICE_CUDA_HOST 3

#define DLF_DEVICE_OPENCL 4

#define DLF_DEVICE_VULKAN 7

#define DLF_DEVICE_METAL 8

#define DLF_DEVICE_VPI 9

#define DLF_DEVICE_ROCM 10

#define DLF_DEVICE_ROCM_HOST 11

#define DLF_DEVICE_EXT_DEV 12

#define DLF_DEVICE_CUDA_MANAGED 13

#define DLF_DEVICE_ONEAPI 14

#define DLF_DEVICE_WEBGPU 15

#define DLF_DEVICE_HEXAGON 16

#define DLF_DEVICE_MAIA 17

#define DLF_DEVICE_TRN 18

// Compact and row-major.
#define DLF_NEED_CONTIGUOUS 1

// Not read-only.
#define DLF_NEED_WRITABLE 2

// The first element is on a multiple of 64 bytes.
#define DLF_NEED_ALIGNED 4

// No stride is negative.
#define DLF_NEED_FORWARD 8

// A new row-major tensor, always.
#define DLF_NEED_COPY 16

// `DLF_E_NEEDS_COPY` rather than a copy.
#define DLF_NEED_NO_COPY 32

// The elements must not be written. DLPack's IS_COPIED (2) means "solely owned", so import and
// wrap clear it.
#define DLF_FLAG_READ_ONLY 1

// Each element that is smaller than a byte has a byte to itself. Without it they are packed.
#define DLF_FLAG_SUBBYTE_PADDED 4

// An `nbytes` for memory whose size is not known: the storage is then the span of the elements.
#define DLF_SIZE_UNKNOWN 0xFFFFFFFFFFFFFFFFullull

// The tensors are read-only, copies included.
#define DLF_MAP_READ 0

// The tensors are writable and copy-on-write: the file never changes.
#define DLF_MAP_PRIVATE 1

// Writes reach the file. It implies `DLF_FILE_NO_COPY`, and is refused for .npz, whose checksums a
// write would break.
#define DLF_MAP_SHARED 2

// For `dlf_map` only: as `DLF_MAP_SHARED`, on a new file of zeros whose blocks are reserved. An
// existing file is `DLF_E_EXISTS`.
#define DLF_MAP_CREATE 3

// Added to the mode of a bundle: getting a member that is compressed, byte-swapped, text or not
// aligned to its element is `DLF_E_NEEDS_COPY`, and not a copy.
#define DLF_FILE_NO_COPY 16

// Allocated by this library, which includes every copy.
#define DLF_ORIGIN_ALLOCATED 1

// The caller's memory.
#define DLF_ORIGIN_WRAPPED 2

// Another DLPack producer's tensor.
#define DLF_ORIGIN_IMPORTED 3

// A mapped file.
#define DLF_ORIGIN_MAPPED 4

// An object in a store.
#define DLF_ORIGIN_STORE 5

// A `timeout_ms` with no limit.
#define DLF_FOREVER -1

// Rises when functions are added. A binding needs a library with at least its own.
#define DLF_ABI_VERSION 1

// Named tensors, from a file or from a store. The tensors that it gives outlive it.
typedef struct dlf_bundle dlf_bundle;

// Collects releases for a runtime that cannot be called back. Use one for each runtime.
typedef struct dlf_release_queue dlf_release_queue;

// Zero for success; otherwise a `DLF_E_*` value, and `dlf_last_error()` has the message.
typedef int32_t dlf_status;

// Laid out as `DLDevice`.
typedef struct dlf_device {
  // A `DLF_DEVICE_*` value.
  int32_t type;
  // Which device of that type.
  int32_t id;
} dlf_device;

// An element type: `code | bits << 8 | lanes << 16`, laid out as `DLDataType`. It is an integer
// because LuaJIT cannot compile a call that passes a struct by value.
typedef uint32_t dlf_dtype;

// Laid out as `DLTensor`.
typedef struct dlf_desc {
  // The start of the memory, or a device's handle to it.
  void *data;
  // Where the memory lives.
  struct dlf_device device;
  // The rank, at most 64.
  int32_t ndim;
  // The element type.
  dlf_dtype dtype;
  // The extent of each axis.
  const int64_t *shape;
  // In elements. NULL means row-major on input, and is never found on a handle of ours.
  const int64_t *strides;
  // From `data` to the first element. Always 0 on a CPU handle of ours.
  uint64_t byte_offset;
} dlf_desc;

// A tensor handle, which any DLPack consumer can take as it is.
typedef struct DLManagedTensorVersioned dlf_tensor;

// Releases wrapped memory. It may be called on any thread, and must not throw or jump.
typedef void (*dlf_release_fn)(void *context);

// The dtypes that have a name.
#define DLF_BOOL 67590

#define DLF_INT8 67584

#define DLF_INT16 69632

#define DLF_INT32 73728

#define DLF_INT64 81920

#define DLF_UINT8 67585

#define DLF_UINT16 69633

#define DLF_UINT32 73729

#define DLF_UINT64 81921

#define DLF_FLOAT16 69634

#define DLF_FLOAT32 73730

#define DLF_FLOAT64 81922

#define DLF_BFLOAT16 69636

#define DLF_COMPLEX32 73733

#define DLF_COMPLEX64 81925

#define DLF_COMPLEX128 98309

#define DLF_FLOAT8_E3M4 67591

#define DLF_FLOAT8_E4M3 67592

#define DLF_FLOAT8_E4M3B11FNUZ 67593

#define DLF_FLOAT8_E4M3FN 67594

#define DLF_FLOAT8_E4M3FNUZ 67595

#define DLF_FLOAT8_E5M2 67596

#define DLF_FLOAT8_E5M2FNUZ 67597

#define DLF_FLOAT8_E8M0FNU 67598

#define DLF_FLOAT6_E2M3FN 67087

#define DLF_FLOAT6_E3M2FN 67088

#define DLF_FLOAT4_E2M1FN 66577

#define DLF_FLOAT4_E2M1FN_X2 132113

#define DLF_INT2 66048

#define DLF_UINT2 66049

#define DLF_INT4 66560

#define DLF_UINT4 66561

#define DLF_OK 0

// A bad argument.
#define DLF_E_INVALID 1

// Valid, but not for this dtype, device or version.
#define DLF_E_UNSUPPORTED 2

// An allocation failed.
#define DLF_E_NO_MEMORY 3

// The operating system reported a failure.
#define DLF_E_IO 4

// A damaged or foreign file.
#define DLF_E_FORMAT 5

// Past a documented limit.
#define DLF_E_LIMIT 6

// No such file, member, key or object.
#define DLF_E_NOT_FOUND 7

// The file or key is already there.
#define DLF_E_EXISTS 8

// A write to something that is read-only.
#define DLF_E_READ_ONLY 9

// Cannot be done as a view.
#define DLF_E_NEEDS_COPY 10

// A wait ran out.
#define DLF_E_TIMEOUT 11

// No room is left.
#define DLF_E_FULL 12

// A server or a runtime library cannot be reached.
#define DLF_E_UNAVAILABLE 13

// A plan failed on its worker.
#define DLF_E_REMOTE 14

// A bug in this library.
#define DLF_E_INTERNAL 15

// Refused by permissions, a password or an access list.
#define DLF_E_DENIED 16

// The caller gave up a wait.
#define DLF_E_CANCELLED 17

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The number of members; 0 for NULL.
size_t dlf_bundle_count(const struct dlf_bundle *bundle);

// A member's name, valid until the bundle is closed; NULL past the last one.
const char *dlf_bundle_name(const struct dlf_bundle *bundle, size_t index);

// Whether a member has this name, even one that cannot be read; false for NULL.
bool dlf_bundle_contains(const struct dlf_bundle *bundle, const char *name);

// Describes a member without reading its data: `out->data` is NULL, and its shape and strides are
// valid until the bundle is closed.
dlf_status dlf_bundle_describe(const struct dlf_bundle *bundle,
                               const char *name,
                               struct dlf_desc *out);

// A member's tensor: a view where it can be, and otherwise a copy, as its origin says.
dlf_status dlf_bundle_get(const struct dlf_bundle *bundle, const char *name, dlf_tensor **out);

// The metadata as a JSON object, valid until the bundle is closed; NULL for NULL.
const char *dlf_bundle_metadata(const struct dlf_bundle *bundle);

// Closes a bundle.
void dlf_bundle_close(struct dlf_bundle *bundle);

// Copies `src` into `dst`, broadcasting it to `dst`'s shape and casting it to `dst`'s dtype. Both
// may be any producer's, in memory that the CPU can reach. If they overlap, the result is as if
// `src` were read first. A destination that overlaps itself is `DLF_E_INVALID`.
dlf_status dlf_copy(const dlf_tensor *dst, const dlf_tensor *src);

// Shares `t` if it meets the `DLF_NEED_*` flags and has the dtype (0 keeps its own). Otherwise
// makes one copy, which is row-major, writable and aligned.
dlf_status dlf_require(const dlf_tensor *t, uint32_t needs, dlf_dtype dtype, dlf_tensor **out);

// Sets the most threads that a large copy uses; 0 is one for each core. Until this is called, the
// environment variable `DLFERRY_THREADS` decides.
void dlf_set_threads(uint32_t count);

// Allocates a row-major tensor whose contents are unspecified, aligned to 64 bytes.
dlf_status dlf_empty(dlf_dtype dtype, int32_t ndim, const int64_t *shape, dlf_tensor **out);

// Allocates a row-major tensor whose bytes are zero, aligned to 64 bytes.
dlf_status dlf_zeros(dlf_dtype dtype, int32_t ndim, const int64_t *shape, dlf_tensor **out);

// Views the caller's memory, on any device. Every element must lie in [data, data + nbytes).
// `release(context)` runs exactly once: after the last user, or before a failure returns. With a
// NULL release, the caller keeps the memory alive.
dlf_status dlf_wrap(const struct dlf_desc *desc,
                    uint64_t nbytes,
                    uint64_t flags,
                    dlf_release_fn release,
                    void *context,
                    dlf_tensor **out);

// Validates any producer's tensor, and consumes it. One of ours comes back as it is.
dlf_status dlf_import(dlf_tensor *consumes, dlf_tensor **out);

// As `dlf_import`, for the struct from before DLPack 1.0. The result is writable.
dlf_status dlf_import_legacy(struct DLManagedTensor *consumes, dlf_tensor **out);

// A new handle in the struct from before DLPack 1.0. That struct has no flags, so padded elements
// are refused, and so is a read-only tensor unless `drop_read_only` is set.
dlf_status dlf_export_legacy(const dlf_tensor *t,
                             bool drop_read_only,
                             struct DLManagedTensor **out);

// A second handle to the same elements.
dlf_status dlf_share(const dlf_tensor *t, dlf_tensor **out);

// Frees any producer's handle, by calling its deleter.
void dlf_free(dlf_tensor *t);

// Frees `*t` and sets it to NULL, so that a second call does nothing. It suits a garbage
// collector's finalizer, and `__attribute__((cleanup))`.
void dlf_clear(dlf_tensor **t);

// Frees any producer's handle in the struct from before DLPack 1.0, by calling its deleter.
void dlf_free_legacy(struct DLManagedTensor *t);

// Makes an empty release queue.
dlf_status dlf_release_queue_create(struct dlf_release_queue **out);

// As `dlf_wrap`, but the release pushes `token` on the queue, also when this call fails.
dlf_status dlf_wrap_queued(const struct dlf_desc *desc,
                           uint64_t nbytes,
                           uint64_t flags,
                           struct dlf_release_queue *queue,
                           uint64_t token,
                           dlf_tensor **out);

// Takes the oldest token whose memory is no longer used. False if there is none.
bool dlf_release_queue_pop(struct dlf_release_queue *queue, uint64_t *token);

// Closes a queue. Its tensors can still be freed, and their releases then do nothing.
void dlf_release_queue_close(struct dlf_release_queue *queue);

// Reads a dtype in NumPy's or PyTorch's spelling: "float32", "torch.half", "<f4".
dlf_status dlf_dtype_parse(const char *name, dlf_dtype *out);

// The name of a dtype, such as "float32", or NULL if it has none.
const char *dlf_dtype_name(dlf_dtype dtype);

// Maps row-major elements that start at any byte `offset` of a file. `mode` is a `DLF_MAP_*`
// value. One extent may be -1, and the tensor then covers the rest of the file.
dlf_status dlf_map(const char *path,
                   uint32_t mode,
                   uint64_t offset,
                   dlf_dtype dtype,
                   int32_t ndim,
                   const int64_t *shape,
                   dlf_tensor **out);

// Waits until the writes to a shared mapping are on the disk. A read-only mapping has none. Any
// other tensor is `DLF_E_INVALID`, since no write to it can reach a file.
dlf_status dlf_flush(const dlf_tensor *t);

// Opens a .npy (one member, named ""), .npz, .safetensors or Torch7 .t7 file, or a sharded
// checkpoint by its index or folder. The format is recognised by content, and only headers are
// read. `mode` is `DLF_MAP_READ`, `DLF_MAP_PRIVATE` or `DLF_MAP_SHARED`, with `DLF_FILE_NO_COPY`
// or without. A member whose dtype is refused is listed, and fails when described or got.
dlf_status dlf_file_open(const char *path, uint32_t mode, struct dlf_bundle **out);

// The description, valid while `t` is. This and the next seven functions give NULL, 0 or false for
// NULL, and for another major version of DLPack.
const struct dlf_desc *dlf_describe(const dlf_tensor *t);

// The first element: `data + byte_offset`.
void *dlf_data(const dlf_tensor *t);

// The `DLF_FLAG_*` bits. A store object's include read-only once it has been sealed.
uint64_t dlf_flags(const dlf_tensor *t);

// The number of elements; 0 if the description is not valid.
int64_t dlf_numel(const dlf_tensor *t);

// The bytes of a compact copy; 0 if the description is not valid.
uint64_t dlf_nbytes(const dlf_tensor *t);

// Whether the elements are compact and row-major.
bool dlf_is_contiguous(const dlf_tensor *t);

// A `DLF_ORIGIN_*` value, or 0 for a handle that is not ours.
int32_t dlf_origin(const dlf_tensor *t);

// Whether both are handles of ours to one storage.
bool dlf_same_storage(const dlf_tensor *a, const dlf_tensor *b);

// Prints the elements, as `snprintf` does: it writes at most `capacity` bytes with the NUL, and
// never part of a character. `*length`, unless that is NULL, gets the length of the whole text.
// A tensor that the CPU cannot reach prints its description instead.
dlf_status dlf_format(const dlf_tensor *t, char *buffer, size_t capacity, size_t *length);

// The message of this thread's last failure, valid until its next. Never NULL.
const char *dlf_last_error(void);

// The name of a status, such as "DLF_E_INVALID". Never NULL.
const char *dlf_status_name(dlf_status status);

// The library's version, such as "1.2.3".
const char *dlf_version(void);

// The `DLF_ABI_VERSION` that the loaded library was built with.
uint32_t dlf_abi_version(void);

// A range along one axis, as in a Python slice. `INT64_MIN` and `INT64_MAX` are past either end.
// Like every view, it never copies, works on any device and inherits read-only. A view of packed
// elements that would start inside a byte is `DLF_E_NEEDS_COPY`.
dlf_status dlf_slice(const dlf_tensor *t,
                     int32_t axis,
                     int64_t start,
                     int64_t stop,
                     int64_t step,
                     dlf_tensor **out);

// One position along an axis, which the result no longer has.
dlf_status dlf_select(const dlf_tensor *t, int32_t axis, int64_t index, dlf_tensor **out);

// The axes in another order: axis `i` of the result is axis `axes[i]` of `t`.
dlf_status dlf_permute(const dlf_tensor *t, int32_t ndim, const int32_t *axes, dlf_tensor **out);

// Two axes swapped.
dlf_status dlf_transpose(const dlf_tensor *t, int32_t first, int32_t second, dlf_tensor **out);

// The same elements under another shape. One extent may be -1. It is `DLF_E_NEEDS_COPY` exactly
// where NumPy's reshape would copy.
dlf_status dlf_reshape(const dlf_tensor *t, int32_t ndim, const int64_t *shape, dlf_tensor **out);

// The elements repeated to fill a shape, by NumPy's rules. The result is read-only.
dlf_status dlf_broadcast(const dlf_tensor *t, int32_t ndim, const int64_t *shape, dlf_tensor **out);

// The same bytes as another type, as NumPy's `ndarray.view` does.
dlf_status dlf_bitcast(const dlf_tensor *t, dlf_dtype dtype, dlf_tensor **out);

// Any layout that stays inside `t`'s storage, `offset` elements from `t`'s first element.
dlf_status dlf_as_strided(const dlf_tensor *t,
                          int32_t ndim,
                          const int64_t *shape,
                          const int64_t *strides,
                          int64_t offset,
                          dlf_tensor **out);

// The same elements, flagged read-only.
dlf_status dlf_read_only(const dlf_tensor *t, dlf_tensor **out);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* DLFERRY_H */
