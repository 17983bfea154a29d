// Statistics, comparison and conversion.
#include <math.h>

#include "file_support.h"

// A bundle whose one member, "x", has a copy of these values.
static dlf_bundle *doubles(int64_t count, const double *values) {
  dlf_tensor *t;
  dlf_bundle *bundle;
  CHECK_OK(dlf_empty(DLF_FLOAT64, 1, &count, &t));
  memcpy(dlf_data(t), values, dlf_nbytes(t));
  CHECK_OK(dlf_bundle_new(1, (const char *[]){"x"}, (const dlf_tensor *[]){t}, &bundle));
  dlf_free(t);
  return bundle;
}

static size_t differences(const dlf_bundle *a, const dlf_bundle *b, dlf_diff_options options) {
  dlf_findings *found;
  options.struct_size = sizeof options;
  CHECK_OK(dlf_diff(a, b, &options, &found));
  const size_t count = dlf_findings_count(found);
  dlf_findings_free(found);
  return count;
}

static void stats_leave_out_what_is_not_finite_and_fill_only_their_bins(void) {
  dlf_bundle *some = doubles(6, (double[]){0, 4, 4, 0, NAN, INFINITY}), *none = doubles(1, (double[]){NAN});
  dlf_summary s;
  double edges[] = {-1, -1, -1};
  uint64_t counts[] = {9, 9, 9};
  CHECK_OK(dlf_bundle_stats(some, "x", 2, edges, counts, &s));
  CHECK(s.elements == 6 && s.zeros == 2 && s.nan == 1 && s.infinite == 1);
  CHECK(s.min == 0 && s.max == 4 && s.mean == 2 && s.deviation == 2 && s.bins == 2);
  CHECK(edges[0] == 0 && edges[1] == 2 && edges[2] == -1);
  CHECK(counts[0] == 2 && counts[1] == 2 && counts[2] == 9);
  CHECK_OK(dlf_bundle_stats(some, "x", 3, NULL, NULL, &s));
  CHECK_EQ(s.bins, 3);
  CHECK_OK(dlf_bundle_stats(none, "x", 2, edges, counts, &s));
  CHECK(s.nan == 1 && s.bins == 0 && s.min != s.min && s.mean != s.mean);

  CHECK_FAILS(dlf_bundle_stats(some, "x", 0, NULL, NULL, &s), DLF_E_INVALID, "bins is 0");
  CHECK_FAILS(dlf_bundle_stats(some, "x", SIZE_MAX, NULL, NULL, &s), DLF_E_INVALID, "bins is");
  CHECK_FAILS(dlf_bundle_stats(some, "y", 1, NULL, NULL, &s), DLF_E_NOT_FOUND, "\"y\"");
  CHECK_FAILS(dlf_bundle_stats(some, NULL, 1, NULL, NULL, &s), DLF_E_INVALID, "name is NULL");
  CHECK_FAILS(dlf_bundle_stats(NULL, "x", 1, NULL, NULL, &s), DLF_E_INVALID, "bundle is NULL");
  CHECK_FAILS(dlf_bundle_stats(some, "x", 1, NULL, NULL, NULL), DLF_E_INVALID, "out is NULL");
  dlf_bundle_close(some), dlf_bundle_close(none);
}

static void findings_say_what_differs_and_outlive_the_bundles(void) {
  dlf_bundle *a = doubles(3, (double[]){1, 2, NAN}), *b = doubles(3, (double[]){1.25, 2.5, NAN});
  dlf_findings *found;
  CHECK_EQ(differences(a, b, (dlf_diff_options){.atol = 0.5}), 0);
  CHECK_EQ(differences(a, b, (dlf_diff_options){.rtol = 0.25}), 0);
  CHECK_EQ(differences(a, b, (dlf_diff_options){.atol = 0.25}), 1);
  CHECK_EQ(differences(a, a, (dlf_diff_options){.flags = DLF_DIFF_NAN_DIFFERS}), 1);
  CHECK_OK(dlf_diff(a, b, NULL, &found));
  dlf_bundle_close(a), dlf_bundle_close(b);
  const dlf_finding *first = dlf_findings_get(found, 0);
  CHECK(dlf_findings_count(found) == 1 && !dlf_findings_get(found, 1));
  CHECK(first->subject == DLF_SUBJECT_TENSOR && first->elements == 2 && first->largest == 0.5 && *first->text);
  CHECK_TEXT(first->name, "x");
  dlf_findings_free(found);
  CHECK(dlf_findings_count(NULL) == 0 && !dlf_findings_get(NULL, 0));
  dlf_findings_free(NULL);
}

static void a_converted_checkpoint_differs_only_as_was_asked(void) {
  const char *path = scratch("half.safetensors"), *weights[] = {"*.weight"}, *bias[] = {"head.bias"};
  dlf_bundle *file = opened(CHECKPOINTS "weights.pt"), *half;
  dlf_save_options save = {.struct_size = sizeof save, .metadata = "{\"by\": \"C\"}", .dtype = DLF_FLOAT16};
  dlf_convert_options options = {.struct_size = sizeof options, .save = &save};
  dlf_findings *found;
  CHECK_OK(dlf_convert(1, (const dlf_bundle *[]){file}, path, &options, &found));
  CHECK_EQ(dlf_findings_count(found), 0);
  dlf_findings_free(found);
  half = opened(path);
  CHECK_EQ(differences(file, half, (dlf_diff_options){.flags = 0}), 3);
  CHECK_EQ(differences(file, half, (dlf_diff_options){.flags = DLF_DIFF_FIRST}), 1);
  CHECK_EQ(differences(file, half, (dlf_diff_options){.flags = DLF_DIFF_IGNORE_DTYPE}), 0);
  CHECK_EQ(differences(file, half, (dlf_diff_options){.flags = DLF_DIFF_METADATA}), 4);
  CHECK_EQ(differences(file, half, (dlf_diff_options){.filter = {.only = bias, .only_count = 1}}), 1);
  CHECK_EQ(differences(file, half, (dlf_diff_options){.filter = {.exclude = weights, .exclude_count = 1}}), 1);
  dlf_bundle_close(file), dlf_bundle_close(half);
}

static void a_conversion_slices_joins_and_names(void) {
  dlf_bundle *a = doubles(3, (double[]){1, 2, 3}), *b = doubles(2, (double[]){4, 5});
  const dlf_bundle *inputs[] = {a, b};
  const char *path = scratch("joined.npz");
  dlf_convert_options options = {.struct_size = sizeof options, .name = "all", .slice = "::-1"};
  dlf_findings *found;
  CHECK_FAILS(dlf_convert(2, inputs, path, NULL, &found), DLF_E_INVALID, "\"x\"");
  options.flags = DLF_CONVERT_CONCAT;
  CHECK_OK(dlf_convert(2, inputs, path, &options, &found));
  CHECK_FILE(path, "all", "[3 2 1 5 4]");
  dlf_findings_free(found), dlf_bundle_close(a), dlf_bundle_close(b);
}

static void a_conversion_says_what_it_left_out(void) {
  const char *path = scratch("norm.raw"), *only[] = {"norm"};
  dlf_bundle *file = opened(CHECKPOINTS "tiny.gguf");
  dlf_convert_options options = {.struct_size = sizeof options, .filter = {.only = only, .only_count = 1}};
  dlf_findings *found;
  dlf_tensor *t;
  CHECK_OK(dlf_convert(1, (const dlf_bundle *[]){file}, path, &options, &found));
  CHECK(dlf_findings_count(found) == 1 && dlf_findings_get(found, 0)->subject == DLF_SUBJECT_METADATA);
  CHECK_OK(dlf_map(path, DLF_MAP_READ, 0, DLF_FLOAT32, 1, (int64_t[]){-1}, &t));
  CHECK_PRINTS(t, "[1 2 3]");
  dlf_free(t), dlf_findings_free(found), dlf_bundle_close(file);
}

static void comparing_and_converting_refuse_bad_arguments(void) {
  dlf_bundle *a = doubles(1, (double[]){1});
  const dlf_bundle *inputs[] = {a, NULL};
  const char *path = scratch("bad.npz"), *absent[] = {"absent"};
  dlf_findings *found;
  CHECK_FAILS(dlf_diff(NULL, a, NULL, &found), DLF_E_INVALID, "a is NULL");
  CHECK_FAILS(dlf_diff(a, NULL, NULL, &found), DLF_E_INVALID, "b is NULL");
  CHECK_FAILS(dlf_diff(a, a, NULL, NULL), DLF_E_INVALID, "out is NULL");
  dlf_diff_options diff = {.struct_size = sizeof diff, .flags = 1u << 31};
  CHECK_FAILS(dlf_diff(a, a, &diff, &found), DLF_E_INVALID, "flags");
  diff.flags = 0, diff.atol = -1;
  CHECK_FAILS(dlf_diff(a, a, &diff, &found), DLF_E_INVALID, "atol");
  diff.atol = 0, diff.filter.only_count = 1;
  CHECK_FAILS(dlf_diff(a, a, &diff, &found), DLF_E_INVALID, "filter.only is NULL");
  diff.filter.only = absent;
  CHECK_FAILS(dlf_diff(a, a, &diff, &found), DLF_E_INVALID, "absent");

  CHECK_FAILS(dlf_convert(0, NULL, path, NULL, &found), DLF_E_INVALID, "no input");
  CHECK_FAILS(dlf_convert(2, inputs, path, NULL, &found), DLF_E_INVALID, "inputs[1] is NULL");
  CHECK_FAILS(dlf_convert(1, inputs, NULL, NULL, &found), DLF_E_INVALID, "path is NULL");
  CHECK_FAILS(dlf_convert(1, inputs, path, NULL, NULL), DLF_E_INVALID, "out is NULL");
  dlf_convert_options convert = {.struct_size = sizeof convert, .flags = 1u << 31};
  CHECK_FAILS(dlf_convert(1, inputs, path, &convert, &found), DLF_E_INVALID, "flags");
  convert.flags = 0, convert.slice = "1:two";
  CHECK_FAILS(dlf_convert(1, inputs, path, &convert, &found), DLF_E_INVALID, "two");
  CHECK(found == NULL && access(path, F_OK) != 0);
  dlf_bundle_close(a);
}

int main(void) {
  RUN(stats_leave_out_what_is_not_finite_and_fill_only_their_bins);
  RUN(findings_say_what_differs_and_outlive_the_bundles);
  RUN(a_converted_checkpoint_differs_only_as_was_asked);
  RUN(a_conversion_slices_joins_and_names);
  RUN(a_conversion_says_what_it_left_out);
  RUN(comparing_and_converting_refuse_bad_arguments);
  return finish();
}
