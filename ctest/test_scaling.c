// Scaled copies, joins and gathers, and the views that go with them.
#include <math.h>

#include "producer.h"

static dlf_tensor *kept[64];
static size_t kept_count;
static int produced, releases;

// Holds a handle until `free_kept`.
static dlf_tensor *keep(dlf_tensor *t) {
  CHECK(kept_count < COUNT(kept));
  return kept[kept_count++] = t;
}

// Also checks that no call has freed a producer's tensor, or holds on to one.
static void free_kept(void) {
  CHECK_EQ(releases, 0);
  while (kept_count) dlf_free(kept[--kept_count]);
  int left = produced - releases;
  produced = releases = 0;
  CHECK_EQ(left, 0);
}

// The tensor that a C function makes.
#define MADE(function, ...) (CHECK_OK(function(__VA_ARGS__, &latest)), keep(latest))
static dlf_tensor *latest;

static dlf_tensor *foreign(void *data, dlf_dtype dtype, int32_t ndim, const int64_t *shape) {
  produced++;
  return keep(produce(on_cpu(data, dtype, ndim, shape), &releases));
}

// Another producer's tensor over an array, and one of ours.
#define FOREIGN(data, dtype, ...) foreign(data, dtype, COUNT(DIMS(__VA_ARGS__)), DIMS(__VA_ARGS__))
#define OURS(data, dtype, ...) ours(on_cpu(data, dtype, COUNT(DIMS(__VA_ARGS__)), DIMS(__VA_ARGS__)))
#define SCALING(...) (&(dlf_scaling){.struct_size = sizeof(dlf_scaling), __VA_ARGS__})
#define PARTS(...) COUNT(((const dlf_tensor *[]){__VA_ARGS__})), (const dlf_tensor *[]){__VA_ARGS__}

static dlf_tensor *ours(dlf_desc desc) {
  produced++;
  return MADE(dlf_import, produce(desc, &releases));
}

// The dtype, the shape and the elements in row-major order, valid until the next call.
static const char *summary(const dlf_tensor *t) {
  static char text[512];
  const dlf_desc *desc = dlf_describe(t);
  char *at = text + sprintf(text, "%s", dlf_dtype_name(desc->dtype));
  for (int axis = 0; axis < desc->ndim; axis++)
    at += sprintf(at, "%c%d", axis ? 'x' : ' ', (int)desc->shape[axis]);
  *at++ = ':', *at = 0;
  dlf_tensor *wide;
  CHECK_OK(dlf_empty(DLF_FLOAT64, desc->ndim, desc->shape, &wide));
  CHECK_OK(dlf_copy(wide, t));
  for (int i = 0; i < dlf_numel(t); i++) at += sprintf(at, " %g", ((double *)dlf_data(wide))[i]);
  dlf_free(wide);
  return text;
}

#define CHECK_IS(t, text) CHECK_TEXT(summary(t), text)

static void a_flipped_crop_is_normalised_by_channel_and_comes_back(void) {
  enum { HEIGHT = 5, WIDTH = 37 };
  uint8_t frame[9][50][3], back[HEIGHT][WIDTH][3];
  float planes[3][HEIGHT][WIDTH];
  for (size_t i = 0; i < sizeof frame; i++) ((uint8_t *)frame)[i] = i * 7;
  float deviation[] = {58.4f, 57.1f, 57.4f}, mean[] = {123.7f, 116.3f, 103.5f}, scale[3], shift[3];
  for (int c = 0; c < 3; c++) scale[c] = 1 / deviation[c], shift[c] = -mean[c] / deviation[c];

  const int32_t channels_first[] = {2, 0, 1};
  dlf_tensor *crop = OURS(frame, DLF_UINT8, 9, 50, 3);
  crop = MADE(dlf_slice, crop, 0, 2, 2 + HEIGHT, 1);
  crop = MADE(dlf_slice, crop, 1, 4, 4 + WIDTH, 1);
  crop = MADE(dlf_flip, crop, -1);
  crop = MADE(dlf_permute, crop, 3, channels_first);
  dlf_tensor *dst = FOREIGN(planes, DLF_FLOAT32, 3, HEIGHT, WIDTH);
  dlf_scaling *there = SCALING(.scales = FOREIGN(scale, DLF_FLOAT32, 3, 1, 1));
  there->shifts = FOREIGN(shift, DLF_FLOAT32, 3, 1, 1);
  CHECK_OK(dlf_copy_scaled(dst, crop, there));
  dlf_tensor *fresh = MADE(dlf_scaled, crop, there, 0);
  CHECK(dlf_nbytes(fresh) == sizeof planes && memcmp(dlf_data(fresh), planes, sizeof planes) == 0);

  dlf_scaling *home = SCALING(.flags = DLF_SCALING_ROUND);
  home->scales = FOREIGN(deviation, DLF_FLOAT32, 3, 1, 1);
  home->shifts = FOREIGN(mean, DLF_FLOAT32, 3, 1, 1);
  dlf_tensor *pixels = OURS(back, DLF_UINT8, HEIGHT, WIDTH, 3);
  CHECK_OK(dlf_copy_scaled(MADE(dlf_permute, pixels, 3, channels_first), dst, home));
  for (int c = 0; c < 3; c++)
    for (int y = 0; y < HEIGHT; y++)
      for (int x = 0; x < WIDTH; x++) {
        // Stored, so that the compiler cannot fuse it with the add.
        volatile float product = frame[2 + y][4 + x][2 - c] * scale[c];
        CHECK(planes[c][y][x] == product + shift[c]);
        CHECK_EQ(back[y][x][c], frame[2 + y][4 + x][2 - c]);
      }
  free_kept();
}

static void an_integer_is_truncated_or_rounded_and_saturates(void) {
  float values[] = {-9, 0.25f, 0.75f, 1.25f, 1.4f, 200, NAN};
  dlf_tensor *t = FOREIGN(values, DLF_FLOAT32, 7);
  dlf_scaling *rounded = SCALING(.flags = DLF_SCALING_ROUND, .scale = 2);
  CHECK_IS(MADE(dlf_scaled, t, SCALING(.scale = 2), DLF_UINT8), "uint8 7: 0 0 1 2 2 255 0");
  CHECK_IS(MADE(dlf_scaled, t, rounded, DLF_UINT8), "uint8 7: 0 0 2 2 3 255 0");
  CHECK_IS(MADE(dlf_scaled, t, rounded, DLF_INT8), "int8 7: -18 0 2 2 3 127 0");
  free_kept();
}

static void a_new_tensor_is_a_float_unless_it_is_rounded_or_not_scaled(void) {
  int16_t narrow[] = {1, 3};
  int32_t wide[] = {1, 3};
  dlf_tensor *t = FOREIGN(narrow, DLF_INT16, 2), *u = FOREIGN(wide, DLF_INT32, 2);
  CHECK_IS(MADE(dlf_scaled, t, SCALING(.scale = 0.5), 0), "float32 2: 0.5 1.5");
  CHECK_IS(MADE(dlf_scaled, u, SCALING(.scale = 0.5), 0), "float64 2: 0.5 1.5");
  CHECK_IS(MADE(dlf_scaled, t, SCALING(.flags = DLF_SCALING_ROUND, .scale = 0.5), 0), "int16 2: 0 2");
  dlf_tensor *same = MADE(dlf_scaled, t, NULL, 0);
  CHECK_IS(same, "int16 2: 1 3");
  CHECK(dlf_data(same) != narrow);
  free_kept();
}

static void a_tensor_is_scaled_in_place(void) {
  float values[] = {1, 2, 3};
  dlf_tensor *t = OURS(values, DLF_FLOAT32, 3);
  CHECK_OK(dlf_copy_scaled(t, t, SCALING(.scale = 2, .shift = 1)));
  CHECK_IS(t, "float32 3: 3 5 7");
  CHECK_OK(dlf_copy_scaled(t, MADE(dlf_flip, t, 0), SCALING(.scale = -1)));
  CHECK_IS(t, "float32 3: -7 -5 -3");
  CHECK_OK(dlf_copy_scaled(t, MADE(dlf_flip, t, 0), NULL));
  CHECK_IS(t, "float32 3: -3 -5 -7");
  free_kept();
}

static void a_bad_scaling_is_named_and_nothing_is_written(void) {
  float values[] = {1, 2, 3, 4}, target[] = {9, 9, 9, 9};
  int8_t order[] = {1, 0};
  dlf_tensor *src = FOREIGN(values, DLF_FLOAT32, 2, 2), *dst = OURS(target, DLF_FLOAT32, 2, 2), *out;
  dlf_tensor *row = FOREIGN(values, DLF_FLOAT32, 2), *three = FOREIGN(values, DLF_FLOAT32, 3);
  dlf_tensor *indices = FOREIGN(order, DLF_INT8, 2);
  const struct {
    const dlf_scaling *scaling;
    const char *words;
  } cases[] = {
      {&(dlf_scaling){.struct_size = 0, .scale = 1}, "struct_size"},
      {&(dlf_scaling){.struct_size = 3, .scale = 1}, "struct_size"},
      {&(dlf_scaling){.struct_size = 8, .scale = 1}, "struct_size"},
      {SCALING(.flags = 2, .scale = 1), "flags"},
      {SCALING(.scales = three), "scale"},
      {SCALING(.scale = 1, .shifts = three), "shift"},
      {SCALING(.scales = three), "[3]"},
  };
  for (size_t i = 0; i < COUNT(cases); i++) {
    const dlf_scaling *bad = cases[i].scaling;
    const char *words = cases[i].words;
    CHECK_FAILS(dlf_copy_scaled(dst, src, bad), DLF_E_INVALID, words);
    CHECK_FAILS(dlf_stack_into(dst, PARTS(row, row), 0, bad), DLF_E_INVALID, words);
    CHECK_FAILS(dlf_concat_into(dst, PARTS(src), 0, bad), DLF_E_INVALID, words);
    CHECK_FAILS(dlf_gather_into(dst, src, indices, bad), DLF_E_INVALID, words);
    out = dst;
    CHECK_FAILS(dlf_scaled(src, bad, 0, &out), DLF_E_INVALID, words);
    CHECK(!out);
  }
  CHECK_FAILS(dlf_copy_scaled(MADE(dlf_read_only, dst), src, SCALING(.scale = 2)), DLF_E_READ_ONLY,
              "read-only");
  CHECK_IS(dst, "float32 2x2: 9 9 9 9");
  free_kept();
}

static void a_null_argument_is_named(void) {
  int32_t values[] = {0};
  dlf_tensor *t = OURS(values, DLF_INT32, 1), *out;
#define CHECK_NULL(call, name) CHECK_FAILS(call, DLF_E_INVALID, name " is NULL")
  CHECK_NULL(dlf_copy_scaled(NULL, t, NULL), "dst");
  CHECK_NULL(dlf_copy_scaled(t, NULL, NULL), "src");
  CHECK_NULL(dlf_scaled(NULL, NULL, 0, &out), "t");
  CHECK_NULL(dlf_scaled(t, NULL, 0, NULL), "out");
  CHECK_NULL(dlf_stack(1, NULL, 0, NULL, 0, &out), "parts");
  CHECK_NULL(dlf_stack(PARTS(t), 0, NULL, 0, NULL), "out");
  CHECK_NULL(dlf_stack_into(NULL, PARTS(t), 0, NULL), "dst");
  CHECK_NULL(dlf_concat(PARTS(t, NULL), 0, NULL, 0, &out), "parts[1]");
  CHECK_NULL(dlf_concat_into(NULL, PARTS(t), 0, NULL), "dst");
  CHECK_NULL(dlf_gather(NULL, t, NULL, 0, &out), "src");
  CHECK_NULL(dlf_gather(t, NULL, NULL, 0, &out), "indices");
  CHECK_NULL(dlf_gather(t, t, NULL, 0, NULL), "out");
  CHECK_NULL(dlf_gather_into(NULL, t, t, NULL), "dst");
  CHECK_NULL(dlf_flip(NULL, 0, &out), "t");
  CHECK_NULL(dlf_squeeze(NULL, 0, &out), "t");
  CHECK_NULL(dlf_squeeze_all(NULL, &out), "t");
  CHECK_NULL(dlf_unsqueeze(t, 0, NULL), "out");
  free_kept();
}

static void any_producers_parts_are_joined_along_any_axis(void) {
  int32_t first[] = {0, 1, 2, 3}, second[] = {4, 5, 6, 7};
  uint8_t bytes[] = {8, 9};
  dlf_tensor *a = FOREIGN(first, DLF_INT32, 2, 2), *b = OURS(second, DLF_INT32, 2, 2);
  dlf_tensor *column = FOREIGN(bytes, DLF_UINT8, 2, 1), *none = FOREIGN(first, DLF_INT32, 0, 2);
  CHECK_IS(MADE(dlf_stack, PARTS(a, b), 0, NULL, 0), "int32 2x2x2: 0 1 2 3 4 5 6 7");
  CHECK_IS(MADE(dlf_stack, PARTS(a, b), 1, NULL, 0), "int32 2x2x2: 0 1 4 5 2 3 6 7");
  CHECK_IS(MADE(dlf_stack, PARTS(a, b), -1, NULL, DLF_FLOAT16), "float16 2x2x2: 0 4 1 5 2 6 3 7");
  CHECK_IS(MADE(dlf_concat, PARTS(a, none, b), 0, NULL, 0), "int32 4x2: 0 1 2 3 4 5 6 7");
  CHECK_IS(MADE(dlf_concat, PARTS(a, column), -1, NULL, DLF_INT8), "int8 2x3: 0 1 8 2 3 9");
  dlf_scaling *each_row = SCALING(.scales = column, .shift = 0.5);
  CHECK_IS(MADE(dlf_concat, PARTS(a, column), 1, each_row, DLF_FLOAT32),
           "float32 2x3: 0.5 8.5 64.5 18.5 27.5 81.5");
  free_kept();
}

static void a_strided_destination_keeps_its_gaps_and_may_overlap_a_source(void) {
  int16_t first[] = {1, 2}, second[] = {3, 4}, order[] = {1, 0};
  float target[8] = {0};
  dlf_tensor *a = FOREIGN(first, DLF_INT16, 2), *b = FOREIGN(second, DLF_INT16, 2);
  dlf_tensor *all = OURS(target, DLF_FLOAT32, 8);
  dlf_tensor *square = MADE(dlf_as_strided, all, 2, DIMS(2, 2), DIMS(2, 4), 0);
  CHECK_OK(dlf_stack_into(square, PARTS(a, b), 0, NULL));
  CHECK_IS(all, "float32 8: 1 0 3 0 2 0 4 0");
  dlf_tensor *odd = MADE(dlf_slice, all, 0, -1, INT64_MIN, -2);
  CHECK_OK(dlf_concat_into(odd, PARTS(a, b), 0, SCALING(.scale = -1)));
  CHECK_IS(all, "float32 8: 1 -4 3 -3 2 -2 4 -1");
  dlf_tensor *front = MADE(dlf_slice, all, 0, 0, 3, 1), *rest = MADE(dlf_slice, all, 0, 3, 8, 1);
  CHECK_OK(dlf_concat_into(all, PARTS(rest, front), 0, NULL));
  CHECK_IS(all, "float32 8: -3 2 -2 4 -1 1 -4 3");
  CHECK_OK(dlf_gather_into(square, square, FOREIGN(order, DLF_INT16, 2), NULL));
  CHECK_IS(all, "float32 8: -2 2 -3 4 -4 1 -1 3");
  free_kept();
}

static void parts_that_do_not_match_are_named_and_nothing_is_written(void) {
  int32_t values[] = {1, 2, 3, 4}, target[] = {9, 9, 9, 9};
  dlf_tensor *two = FOREIGN(values, DLF_INT32, 2), *three = FOREIGN(values, DLF_INT32, 3), *out;
  dlf_tensor *row = FOREIGN(values, DLF_INT32, 1, 2), *longer = FOREIGN(values, DLF_INT32, 1, 3);
  dlf_tensor *bytes = FOREIGN(values, DLF_UINT8, 2), *dst = FOREIGN(target, DLF_INT32, 2, 2);
  CHECK_FAILS(dlf_stack_into(dst, PARTS(two, three), 0, NULL), DLF_E_INVALID,
              "parts[1] has the shape [3], and parts[0] has [2]");
  CHECK_FAILS(dlf_concat_into(dst, PARTS(row, longer), 0, NULL), DLF_E_INVALID, "only along axis 0");
  CHECK_FAILS(dlf_stack_into(dst, PARTS(three, three), 0, NULL), DLF_E_INVALID, "[2, 3]");
  CHECK_FAILS(dlf_stack_into(dst, PARTS(two, two), 2, NULL), DLF_E_INVALID, "axis 2");
  CHECK_FAILS(dlf_concat_into(dst, 0, NULL, 0, NULL), DLF_E_INVALID, "no parts");
  dlf_tensor *away = FOREIGN(values, DLF_INT32, 2);
  away->dl_tensor.device.device_type = kDLCUDA;
  CHECK_FAILS(dlf_stack_into(dst, PARTS(two, away), 0, NULL), DLF_E_UNSUPPORTED, "parts[1]");
  CHECK_IS(dst, "int32 2x2: 9 9 9 9");
  out = dst;
  CHECK_FAILS(dlf_stack(PARTS(two, bytes), 0, NULL, 0, &out), DLF_E_INVALID, "parts[1] is uint8");
  CHECK(!out);
  free_kept();
}

static void rows_are_gathered_by_indices_of_any_width_and_shape(void) {
  int32_t table[] = {0, 1, 10, 11, 20, 21};
  int8_t narrow[] = {-1, 0, -3, 1};
  uint64_t wide[] = {2, 2};
  dlf_tensor *t = FOREIGN(table, DLF_INT32, 3, 2), *square = FOREIGN(narrow, DLF_INT8, 2, 2);
  dlf_tensor *twice = FOREIGN(wide, DLF_UINT64, 2), *none = FOREIGN(wide, DLF_INT64, 0);
  CHECK_IS(MADE(dlf_gather, t, square, NULL, 0), "int32 2x2x2: 20 21 0 1 0 1 10 11");
  CHECK_IS(MADE(dlf_gather, t, twice, SCALING(.scale = 0.5), DLF_FLOAT16), "float16 2x2: 10 10.5 10 10.5");
  CHECK_IS(MADE(dlf_gather, t, none, NULL, 0), "int32 0x2:");
  free_kept();
}

static void an_index_out_of_range_is_named_and_nothing_is_written(void) {
  enum { MANY = 5000 };
  static int16_t order[MANY], target[MANY];
  int16_t table[] = {7, 8, 9};
  uint8_t large[] = {255};
  dlf_tensor *t = FOREIGN(table, DLF_INT16, 3), *dst = FOREIGN(target, DLF_INT16, MANY), *out;
  dlf_tensor *indices = FOREIGN(order, DLF_INT16, MANY);
  order[MANY - 1] = 33;
  CHECK_FAILS(dlf_gather_into(dst, t, indices, NULL), DLF_E_INVALID, "33");
  order[MANY - 1] = -4;
  CHECK_FAILS(dlf_gather_into(dst, t, indices, NULL), DLF_E_INVALID, "-4");
  for (int i = 0; i < MANY; i++) CHECK_EQ(target[i], 0);
  CHECK_FAILS(dlf_gather(t, FOREIGN(large, DLF_UINT8, 1), NULL, 0, &out), DLF_E_INVALID, "255");
  CHECK_FAILS(dlf_gather(t, FOREIGN(order, DLF_FLOAT16, 1), NULL, 0, &out), DLF_E_UNSUPPORTED,
              "indices is float16");
  free_kept();
}

static void axes_are_flipped_added_and_dropped_without_a_copy(void) {
  int32_t values[] = {1, 2, 3};
  dlf_tensor *t = OURS(values, DLF_INT32, 1, 3, 1), *out;
  dlf_tensor *views[4];
  CHECK_IS(views[0] = MADE(dlf_flip, t, -2), "int32 1x3x1: 3 2 1");
  CHECK_IS(views[1] = MADE(dlf_squeeze, t, -1), "int32 1x3: 1 2 3");
  CHECK_IS(views[2] = MADE(dlf_squeeze_all, views[0]), "int32 3: 3 2 1");
  CHECK_IS(views[3] = MADE(dlf_unsqueeze, views[2], -1), "int32 3x1: 3 2 1");
  for (size_t i = 0; i < COUNT(views); i++) CHECK(dlf_same_storage(views[i], t));
  CHECK_FAILS(dlf_squeeze(t, 1, &out), DLF_E_INVALID, "axis 1 has the extent 3");
  CHECK_FAILS(dlf_flip(t, 3, &out), DLF_E_INVALID, "axis 3");
  CHECK_FAILS(dlf_unsqueeze(t, -5, &out), DLF_E_INVALID, "axis -5");
  CHECK_FAILS(dlf_flip(FOREIGN(values, DLF_INT32, 3), 0, &out), DLF_E_INVALID, "dlf_import");
  free_kept();
}

int main(void) {
  RUN(a_flipped_crop_is_normalised_by_channel_and_comes_back);
  RUN(an_integer_is_truncated_or_rounded_and_saturates);
  RUN(a_new_tensor_is_a_float_unless_it_is_rounded_or_not_scaled);
  RUN(a_tensor_is_scaled_in_place);
  RUN(a_bad_scaling_is_named_and_nothing_is_written);
  RUN(a_null_argument_is_named);
  RUN(any_producers_parts_are_joined_along_any_axis);
  RUN(a_strided_destination_keeps_its_gaps_and_may_overlap_a_source);
  RUN(parts_that_do_not_match_are_named_and_nothing_is_written);
  RUN(rows_are_gathered_by_indices_of_any_width_and_shape);
  RUN(an_index_out_of_range_is_named_and_nothing_is_written);
  RUN(axes_are_flipped_added_and_dropped_without_a_copy);
  return finish();
}
