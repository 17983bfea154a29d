// consume PRODUCER FILE: prints the tensor and writes it to the file. It uses only dlpack.h.

#include <dlpack/dlpack.h>
#include <inttypes.h>
#include <stdio.h>

#include "producers.h"

int main(int argc, char **argv) {
  FILE *file = argc == 3 ? fopen(argv[2], "wb") : NULL;
  if (!file) return 1;
  uintptr_t address;
  DLManagedTensorVersioned *managed = produce(argv[1], &address);
  const DLTensor *t = &managed->dl_tensor;
  if (t->dtype.code != kDLInt || t->dtype.bits != 32 || t->device.device_type != kDLCPU) return 1;
  const int32_t *first = (const int32_t *)((const char *)t->data + t->byte_offset);

  printf("ndim %d\nshape %" PRId64 " %" PRId64 "\n", t->ndim, t->shape[0], t->shape[1]);
  for (int i = 0; i < t->shape[0]; i++) {
    for (int j = 0; j < t->shape[1]; j++) {
      int32_t value = first[t->strides ? i * t->strides[0] + j * t->strides[1] : i * t->shape[1] + j];
      printf("(%d, %d) = %d\n", i, j, value);
      fwrite(&value, sizeof value, 1, file);
    }
  }
  puts((uintptr_t)first == address ? "in place" : "copied");
  printf("deletions %d\n", deletions(argv[1]));
  managed->deleter(managed);
  printf("deletions %d\n", deletions(argv[1]));
  return fclose(file) != 0;
}
