-- Generated from src/capi by `make generate`; do not edit.
local ffi = require("ffi")

local declarations = [==[
struct DLManagedTensor;
struct DLManagedTensorVersioned;
static const int DLF_CODE_INT = 0;
static const int DLF_CODE_UINT = 1;
static const int DLF_CODE_FLOAT = 2;
static const int DLF_CODE_OPAQUE_HANDLE = 3;
static const int DLF_CODE_BFLOAT = 4;
static const int DLF_CODE_COMPLEX = 5;
static const int DLF_CODE_BOOL = 6;
static const int DLF_CODE_FLOAT8_E3M4 = 7;
static const int DLF_CODE_FLOAT8_E4M3 = 8;
static const int DLF_CODE_FLOAT8_E4M3B11FNUZ = 9;
static const int DLF_CODE_FLOAT8_E4M3FN = 10;
static const int DLF_CODE_FLOAT8_E4M3FNUZ = 11;
static const int DLF_CODE_FLOAT8_E5M2 = 12;
static const int DLF_CODE_FLOAT8_E5M2FNUZ = 13;
static const int DLF_CODE_FLOAT8_E8M0FNU = 14;
static const int DLF_CODE_FLOAT6_E2M3FN = 15;
static const int DLF_CODE_FLOAT6_E3M2FN = 16;
static const int DLF_CODE_FLOAT4_E2M1FN = 17;
static const int DLF_DEVICE_CPU = 1;
static const int DLF_DEVICE_CUDA = 2;
static const int DLF_DEVICE_CUDA_HOST = 3;
static const int DLF_DEVICE_OPENCL = 4;
static const int DLF_DEVICE_VULKAN = 7;
static const int DLF_DEVICE_METAL = 8;
static const int DLF_DEVICE_VPI = 9;
static const int DLF_DEVICE_ROCM = 10;
static const int DLF_DEVICE_ROCM_HOST = 11;
static const int DLF_DEVICE_EXT_DEV = 12;
static const int DLF_DEVICE_CUDA_MANAGED = 13;
static const int DLF_DEVICE_ONEAPI = 14;
static const int DLF_DEVICE_WEBGPU = 15;
static const int DLF_DEVICE_HEXAGON = 16;
static const int DLF_DEVICE_MAIA = 17;
static const int DLF_DEVICE_TRN = 18;
static const int DLF_NEED_CONTIGUOUS = 1;
static const int DLF_NEED_WRITABLE = 2;
static const int DLF_NEED_ALIGNED = 4;
static const int DLF_NEED_FORWARD = 8;
static const int DLF_NEED_COPY = 16;
static const int DLF_NEED_NO_COPY = 32;
static const int DLF_FLAG_READ_ONLY = 1;
static const int DLF_FLAG_SUBBYTE_PADDED = 4;
static const int DLF_MAP_READ = 0;
static const int DLF_MAP_PRIVATE = 1;
static const int DLF_MAP_SHARED = 2;
static const int DLF_MAP_CREATE = 3;
static const int DLF_FILE_NO_COPY = 16;
static const int DLF_ORIGIN_ALLOCATED = 1;
static const int DLF_ORIGIN_WRAPPED = 2;
static const int DLF_ORIGIN_IMPORTED = 3;
static const int DLF_ORIGIN_MAPPED = 4;
static const int DLF_ORIGIN_STORE = 5;
static const int DLF_FOREVER = -1;
static const int DLF_ABI_VERSION = 1;
typedef struct dlf_bundle dlf_bundle;
typedef struct dlf_release_queue dlf_release_queue;
typedef int32_t dlf_status;
typedef struct dlf_device {
  int32_t type;
  int32_t id;
} dlf_device;
typedef uint32_t dlf_dtype;
typedef struct dlf_desc {
  void *data;
  struct dlf_device device;
  int32_t ndim;
  dlf_dtype dtype;
  const int64_t *shape;
  const int64_t *strides;
  uint64_t byte_offset;
} dlf_desc;
typedef struct DLManagedTensorVersioned dlf_tensor;
typedef void (*dlf_release_fn)(void *context);
static const int DLF_BOOL = 67590;
static const int DLF_INT8 = 67584;
static const int DLF_INT16 = 69632;
static const int DLF_INT32 = 73728;
static const int DLF_INT64 = 81920;
static const int DLF_UINT8 = 67585;
static const int DLF_UINT16 = 69633;
static const int DLF_UINT32 = 73729;
static const int DLF_UINT64 = 81921;
static const int DLF_FLOAT16 = 69634;
static const int DLF_FLOAT32 = 73730;
static const int DLF_FLOAT64 = 81922;
static const int DLF_BFLOAT16 = 69636;
static const int DLF_COMPLEX32 = 73733;
static const int DLF_COMPLEX64 = 81925;
static const int DLF_COMPLEX128 = 98309;
static const int DLF_FLOAT8_E3M4 = 67591;
static const int DLF_FLOAT8_E4M3 = 67592;
static const int DLF_FLOAT8_E4M3B11FNUZ = 67593;
static const int DLF_FLOAT8_E4M3FN = 67594;
static const int DLF_FLOAT8_E4M3FNUZ = 67595;
static const int DLF_FLOAT8_E5M2 = 67596;
static const int DLF_FLOAT8_E5M2FNUZ = 67597;
static const int DLF_FLOAT8_E8M0FNU = 67598;
static const int DLF_FLOAT6_E2M3FN = 67087;
static const int DLF_FLOAT6_E3M2FN = 67088;
static const int DLF_FLOAT4_E2M1FN = 66577;
static const int DLF_FLOAT4_E2M1FN_X2 = 132113;
static const int DLF_INT2 = 66048;
static const int DLF_UINT2 = 66049;
static const int DLF_INT4 = 66560;
static const int DLF_UINT4 = 66561;
static const int DLF_OK = 0;
static const int DLF_E_INVALID = 1;
static const int DLF_E_UNSUPPORTED = 2;
static const int DLF_E_NO_MEMORY = 3;
static const int DLF_E_IO = 4;
static const int DLF_E_FORMAT = 5;
static const int DLF_E_LIMIT = 6;
static const int DLF_E_NOT_FOUND = 7;
static const int DLF_E_EXISTS = 8;
static const int DLF_E_READ_ONLY = 9;
static const int DLF_E_NEEDS_COPY = 10;
static const int DLF_E_TIMEOUT = 11;
static const int DLF_E_FULL = 12;
static const int DLF_E_UNAVAILABLE = 13;
static const int DLF_E_REMOTE = 14;
static const int DLF_E_INTERNAL = 15;
static const int DLF_E_DENIED = 16;
static const int DLF_E_CANCELLED = 17;
size_t dlf_bundle_count(const struct dlf_bundle *bundle);
const char *dlf_bundle_name(const struct dlf_bundle *bundle, size_t index);
bool dlf_bundle_contains(const struct dlf_bundle *bundle, const char *name);
dlf_status dlf_bundle_describe(const struct dlf_bundle *bundle,
                               const char *name,
                               struct dlf_desc *out);
dlf_status dlf_bundle_get(const struct dlf_bundle *bundle, const char *name, dlf_tensor **out);
const char *dlf_bundle_metadata(const struct dlf_bundle *bundle);
void dlf_bundle_close(struct dlf_bundle *bundle);
dlf_status dlf_copy(const dlf_tensor *dst, const dlf_tensor *src);
dlf_status dlf_require(const dlf_tensor *t, uint32_t needs, dlf_dtype dtype, dlf_tensor **out);
void dlf_set_threads(uint32_t count);
dlf_status dlf_empty(dlf_dtype dtype, int32_t ndim, const int64_t *shape, dlf_tensor **out);
dlf_status dlf_zeros(dlf_dtype dtype, int32_t ndim, const int64_t *shape, dlf_tensor **out);
dlf_status dlf_wrap(const struct dlf_desc *desc,
                    uint64_t nbytes,
                    uint64_t flags,
                    dlf_release_fn release,
                    void *context,
                    dlf_tensor **out);
dlf_status dlf_import(dlf_tensor *consumes, dlf_tensor **out);
dlf_status dlf_import_legacy(struct DLManagedTensor *consumes, dlf_tensor **out);
dlf_status dlf_export_legacy(const dlf_tensor *t,
                             bool drop_read_only,
                             struct DLManagedTensor **out);
dlf_status dlf_share(const dlf_tensor *t, dlf_tensor **out);
void dlf_free(dlf_tensor *t);
void dlf_clear(dlf_tensor **t);
void dlf_free_legacy(struct DLManagedTensor *t);
dlf_status dlf_release_queue_create(struct dlf_release_queue **out);
dlf_status dlf_wrap_queued(const struct dlf_desc *desc,
                           uint64_t nbytes,
                           uint64_t flags,
                           struct dlf_release_queue *queue,
                           uint64_t token,
                           dlf_tensor **out);
bool dlf_release_queue_pop(struct dlf_release_queue *queue, uint64_t *token);
void dlf_release_queue_close(struct dlf_release_queue *queue);
dlf_status dlf_dtype_parse(const char *name, dlf_dtype *out);
const char *dlf_dtype_name(dlf_dtype dtype);
dlf_status dlf_map(const char *path,
                   uint32_t mode,
                   uint64_t offset,
                   dlf_dtype dtype,
                   int32_t ndim,
                   const int64_t *shape,
                   dlf_tensor **out);
dlf_status dlf_flush(const dlf_tensor *t);
dlf_status dlf_file_open(const char *path, uint32_t mode, struct dlf_bundle **out);
const struct dlf_desc *dlf_describe(const dlf_tensor *t);
void *dlf_data(const dlf_tensor *t);
uint64_t dlf_flags(const dlf_tensor *t);
int64_t dlf_numel(const dlf_tensor *t);
uint64_t dlf_nbytes(const dlf_tensor *t);
bool dlf_is_contiguous(const dlf_tensor *t);
int32_t dlf_origin(const dlf_tensor *t);
bool dlf_same_storage(const dlf_tensor *a, const dlf_tensor *b);
dlf_status dlf_format(const dlf_tensor *t, char *buffer, size_t capacity, size_t *length);
const char *dlf_last_error(void);
const char *dlf_status_name(dlf_status status);
const char *dlf_version(void);
uint32_t dlf_abi_version(void);
dlf_status dlf_slice(const dlf_tensor *t,
                     int32_t axis,
                     int64_t start,
                     int64_t stop,
                     int64_t step,
                     dlf_tensor **out);
dlf_status dlf_select(const dlf_tensor *t, int32_t axis, int64_t index, dlf_tensor **out);
dlf_status dlf_permute(const dlf_tensor *t, int32_t ndim, const int32_t *axes, dlf_tensor **out);
dlf_status dlf_transpose(const dlf_tensor *t, int32_t first, int32_t second, dlf_tensor **out);
dlf_status dlf_reshape(const dlf_tensor *t, int32_t ndim, const int64_t *shape, dlf_tensor **out);
dlf_status dlf_broadcast(const dlf_tensor *t, int32_t ndim, const int64_t *shape, dlf_tensor **out);
dlf_status dlf_bitcast(const dlf_tensor *t, dlf_dtype dtype, dlf_tensor **out);
dlf_status dlf_as_strided(const dlf_tensor *t,
                          int32_t ndim,
                          const int64_t *shape,
                          const int64_t *strides,
                          int64_t offset,
                          dlf_tensor **out);
dlf_status dlf_read_only(const dlf_tensor *t, dlf_tensor **out);
]==]

-- Declarations outlive a module that is reloaded, and cannot be made twice.
if not pcall(ffi.typeof, "dlf_desc") then
  ffi.cdef(declarations)
end

-- The constants that are not a C int.
return {
  DLF_SIZE_UNKNOWN = ffi.new("uint64_t", 4294967295) * 2 ^ 32 + 4294967295,
}
