// Wraps a buffer, takes a view of it, and hands that to a consumer that needs compact float32.
#include <dlferry.h>
#include <stdio.h>
#include <stdlib.h>

static void check(dlf_status status) {
  if (status == DLF_OK) return;
  fprintf(stderr, "%s: %s\n", dlf_status_name(status), dlf_last_error());
  exit(1);
}

// A consumer owns the handle that it is given.
static void consume(dlf_tensor *t) {
  char text[256];
  check(dlf_format(t, text, sizeof text, NULL));
  printf("%s\n%s\n", dlf_dtype_name(dlf_describe(t)->dtype), text);
  dlf_free(t);
}

int main(void) {
  int32_t *values = malloc(6 * sizeof *values);
  if (!values) return 1;
  for (int i = 0; i < 6; i++) values[i] = i;

  const int64_t shape[] = {3, 2};
  const dlf_desc desc = {
      .data = values, .device = {DLF_DEVICE_CPU, 0}, .ndim = 2, .dtype = DLF_INT32, .shape = shape};
  dlf_tensor *matrix, *transposed, *compact;
  check(dlf_wrap(&desc, 6 * sizeof *values, 0, free, values, &matrix));
  check(dlf_transpose(matrix, 0, 1, &transposed));
  dlf_free(matrix);  // The view keeps the buffer alive.

  check(dlf_require(transposed, DLF_NEED_CONTIGUOUS, DLF_FLOAT32, &compact));
  consume(compact);
  consume(transposed);  // The last handle: this calls free(values).
  return 0;
}
