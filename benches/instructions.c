// Copies for an emulator to count the instructions of: `instructions JOB TIMES`. It prints the job's
// name and the bytes that it writes, or fails if there is no such job.
#include <stdlib.h>

#include "timing.h"

enum { SIDE = 224 };

// A frame of pixels, with the axis `flipped` reversed unless that is -1, and then in the order of `axes`.
static const struct {
  const char *name;
  int64_t channels;
  int32_t flipped, axes[3];
  dlf_dtype from, to;
  double scale;
} JOBS[] = {
    {"flip left-right, grey", 1, 1, {0, 1, 2}, DLF_UINT8, DLF_UINT8, 0},
    {"flip left-right, RGB", 3, 1, {0, 1, 2}, DLF_UINT8, DLF_UINT8, 0},
    {"BGR to RGB", 3, 2, {0, 1, 2}, DLF_UINT8, DLF_UINT8, 0},
    {"HWC to CHW", 3, -1, {2, 0, 1}, DLF_UINT8, DLF_UINT8, 0},
    {"transpose, grey", 1, -1, {1, 0, 2}, DLF_UINT8, DLF_UINT8, 0},
    {"rotate 90, RGB", 3, 0, {1, 0, 2}, DLF_UINT8, DLF_UINT8, 0},
    {"rotate 90, RGBA", 4, 0, {1, 0, 2}, DLF_UINT8, DLF_UINT8, 0},
    {"normalise to planes of float32", 3, 2, {2, 0, 1}, DLF_UINT8, DLF_FLOAT32, 0.5},
    {"normalise to planes of float16", 3, 2, {2, 0, 1}, DLF_UINT8, DLF_FLOAT16, 0.5},
    {"float32 back to uint8, rounded", 3, -1, {0, 1, 2}, DLF_FLOAT32, DLF_UINT8, 2},
};

int main(int argc, char **argv) {
  size_t job = argc == 3 ? strtoul(argv[1], NULL, 10) : SIZE_MAX;
  if (job >= sizeof JOBS / sizeof *JOBS) return 1;
  dlf_tensor *frame, *src, *dst;
  TRY(dlf_zeros(JOBS[job].from, 3, (int64_t[]){SIDE, SIDE, JOBS[job].channels}, &frame));
  if (JOBS[job].flipped >= 0) TRY(dlf_flip(frame, JOBS[job].flipped, &frame));
  TRY(dlf_permute(frame, 3, JOBS[job].axes, &src));
  TRY(dlf_empty(JOBS[job].to, 3, dlf_describe(src)->shape, &dst));
  dlf_scaling scaling = {sizeof scaling, DLF_SCALING_ROUND, JOBS[job].scale, 1, NULL, NULL};
  for (long times = strtol(argv[2], NULL, 10); times > 0; times--) {
    TRY(dlf_copy_scaled(dst, src, scaling.scale != 0 ? &scaling : NULL));
  }
  printf("%lld %s\n", (long long)dlf_nbytes(dst), JOBS[job].name);
  return 0;
}
