// PyTorch and GGUF files, and reading members without a mapping.
#include "file_support.h"

static void both_forms_of_a_pytorch_file_open_as_views(void) {
  const char *paths[] = {CHECKPOINTS "weights.pt", CHECKPOINTS "legacy.pt"};
  for (size_t i = 0; i < COUNT(paths); i++) {
    dlf_bundle *file;
    dlf_tensor *embed, *head;
    CHECK_OK(dlf_file_open(paths[i], DLF_FILE_VERIFY | DLF_FILE_UNALIGNED, &file));
    CHECK(dlf_bundle_count(file) == 4 && dtype_in(file, "head.bias") == DLF_BFLOAT16);
    CHECK_MEMBER(file, "head.bias", "[0.5 1 1.5 2]");
    CHECK_MEMBER(file, "steps", "7");
    CHECK_OK(dlf_bundle_get(file, "embed.weight", &embed));
    CHECK_OK(dlf_bundle_get(file, "head.weight", &head));
    dlf_bundle_close(file);
    CHECK(dlf_origin(embed) == DLF_ORIGIN_MAPPED && dlf_data(embed) == dlf_data(head));
    dlf_free(embed), dlf_free(head);
  }
}

static void a_quantised_member_is_decoded_or_given_raw(void) {
  dlf_bundle *file = opened(CHECKPOINTS "tiny.gguf");
  dlf_tensor *t;
  CHECK(strstr(dlf_bundle_metadata(file), "\"general.architecture\":\"llama\""));
  CHECK_MEMBER(file, "norm", "[1 2 3]");
  CHECK_TEXT(dlf_bundle_encoding(file, "q8"), "Q8_0");
  CHECK(!dlf_bundle_encoding(file, "half") && !dlf_bundle_encoding(file, "absent"));
  CHECK(!dlf_bundle_encoding(file, NULL) && !dlf_bundle_encoding(NULL, "q8"));
  CHECK_EQ(dtype_in(file, "q8"), DLF_FLOAT32);
  CHECK_OK(dlf_bundle_read(file, "q8", DLF_INT32, &t));
  CHECK(ints(t)[0] == -127 && ints(t)[63] == 242);
  dlf_free(t);

  CHECK_FAILS(dlf_bundle_get(file, "iq2", &t), DLF_E_UNSUPPORTED, "IQ2_XXS");
  CHECK_OK(dlf_bundle_raw(file, "iq2", &t));
  CHECK_EQ(dlf_nbytes(t), 66);
  dlf_free(t);
  CHECK_OK(dlf_bundle_raw(file, "q8", &t));
  dlf_bundle_close(file);
  const dlf_desc *blocks = dlf_describe(t);
  CHECK(blocks->dtype == DLF_UINT8 && blocks->shape[0] == 2 && blocks->shape[1] == 34);
  CHECK(dlf_origin(t) == DLF_ORIGIN_MAPPED && ((int8_t *)blocks->data)[2] == -127);
  dlf_free(t);
}

static void a_read_gives_a_new_row_major_tensor(void) {
  dlf_bundle *file = opened(CHECKPOINTS "training.pt");
  dlf_tensor *t;
  CHECK_FAILS(dlf_bundle_raw(file, "column", &t), DLF_E_NEEDS_COPY, "column");
  CHECK_OK(dlf_bundle_read(file, "column", 0, &t));
  dlf_bundle_close(file);
  CHECK(dlf_origin(t) == DLF_ORIGIN_ALLOCATED && dlf_flags(t) == 0 && dlf_is_contiguous(t));
  CHECK_PRINTS(t, "[1 4 7 10]");
  dlf_free(t);
}

static void reading_all_casts_the_floats_and_keeps_the_tree_and_the_ties(void) {
  dlf_bundle *file = opened(CHECKPOINTS "training.pt"), *read;
  dlf_tensor *embed, *head;
  CHECK_OK(dlf_bundle_read_all(file, DLF_FLOAT16, &read));
  dlf_bundle_close(file);
  CHECK(dlf_bundle_is_tree(read));
  CHECK(dtype_in(read, "losses") == DLF_FLOAT16 && dtype_in(read, "model.steps") == DLF_INT64);
  CHECK_MEMBER(read, "column", "[1 4 7 10]");
  CHECK_OK(dlf_bundle_get(read, "model.embed.weight", &embed));
  CHECK_OK(dlf_bundle_get(read, "model.head.weight", &head));
  CHECK(dlf_origin(embed) == DLF_ORIGIN_ALLOCATED && dlf_same_storage(embed, head));
  dlf_free(embed), dlf_free(head), dlf_bundle_close(read);
}

static void reading_into_tensors_checks_everything_before_it_writes(void) {
  dlf_bundle *file = opened(CHECKPOINTS "tiny.gguf");
  dlf_tensor *matrix, *turned, *norm;
  CHECK_OK(dlf_zeros(DLF_INT32, 2, (int64_t[]){3, 2}, &matrix));
  CHECK_OK(dlf_transpose(matrix, 0, 1, &turned));
  CHECK_OK(dlf_zeros(DLF_FLOAT64, 1, (int64_t[]){3}, &norm));
  const char *names[] = {"norm", "half"}, *absent[] = {"norm", "absent"};
  const dlf_tensor *targets[] = {norm, turned}, *misshapen[] = {norm, matrix};
  CHECK_FAILS(dlf_bundle_read_into(file, 2, absent, targets), DLF_E_NOT_FOUND, "absent");
  CHECK_FAILS(dlf_bundle_read_into(file, 2, names, misshapen), DLF_E_INVALID, "[3, 2]");
  CHECK_PRINTS(norm, "[0 0 0]");
  CHECK_OK(dlf_bundle_read_into(file, 2, names, targets));
  CHECK_PRINTS(norm, "[1 2 3]");
  CHECK_PRINTS(matrix, "⎡0 3⎤\n⎢1 4⎥\n⎣2 5⎦");
  dlf_free(matrix), dlf_free(turned), dlf_free(norm), dlf_bundle_close(file);
}

static void a_bundle_of_tensors_shares_them(void) {
  dlf_tensor *t = ramp(), *got;
  dlf_bundle *bundle;
  const dlf_tensor *tensors[] = {t, t};
  CHECK_FAILS(dlf_bundle_new(2, NULL, tensors, &bundle), DLF_E_INVALID, "names is NULL");
  CHECK_FAILS(dlf_bundle_new(2, (const char *[]){"x", "x"}, tensors, &bundle), DLF_E_INVALID, "\"x\"");
  CHECK_FAILS(dlf_bundle_new(1, NULL, NULL, &bundle), DLF_E_INVALID, "tensors is NULL");
  CHECK_FAILS(dlf_bundle_new(1, NULL, tensors, NULL), DLF_E_INVALID, "out is NULL");
  CHECK_OK(dlf_bundle_new(1, NULL, tensors, &bundle));
  ints(t)[0] = 9;
  CHECK_OK(dlf_bundle_read(bundle, "", 0, &got));
  ints(t)[1] = 8;
  dlf_free(t);
  CHECK_PRINTS(got, "⎡9 1 2⎤\n⎣3 4 5⎦");
  CHECK_MEMBER(bundle, "", "⎡9 8 2⎤\n⎣3 4 5⎦");
  dlf_free(got), dlf_bundle_close(bundle);
}

static void reading_refuses_bad_arguments(void) {
  dlf_bundle *file = opened(CHECKPOINTS "weights.pt"), *all;
  dlf_tensor *t;
  const char *names[] = {"steps"};
  const dlf_tensor *targets[] = {NULL};
  CHECK_FAILS(dlf_bundle_read(NULL, "steps", 0, &t), DLF_E_INVALID, "bundle is NULL");
  CHECK_FAILS(dlf_bundle_read(file, NULL, 0, &t), DLF_E_INVALID, "name is NULL");
  CHECK_FAILS(dlf_bundle_read(file, "absent", 0, &t), DLF_E_NOT_FOUND, "absent");
  CHECK_FAILS(dlf_bundle_read(file, "steps", 1, &t), DLF_E_INVALID, "dtype");
  CHECK_FAILS(dlf_bundle_read(file, "steps", 0, NULL), DLF_E_INVALID, "out is NULL");
  CHECK_FAILS(dlf_bundle_read_all(NULL, 0, &all), DLF_E_INVALID, "bundle is NULL");
  CHECK_FAILS(dlf_bundle_read_all(file, 1, &all), DLF_E_INVALID, "dtype");
  CHECK_FAILS(dlf_bundle_raw(NULL, "steps", &t), DLF_E_INVALID, "bundle is NULL");
  CHECK_FAILS(dlf_bundle_raw(file, "absent", &t), DLF_E_NOT_FOUND, "absent");
  CHECK(t == NULL && all == NULL);
  CHECK_FAILS(dlf_bundle_read_into(NULL, 1, names, targets), DLF_E_INVALID, "bundle is NULL");
  CHECK_FAILS(dlf_bundle_read_into(file, 1, names, NULL), DLF_E_INVALID, "targets is NULL");
  CHECK_FAILS(dlf_bundle_read_into(file, 1, names, targets), DLF_E_INVALID, "targets[0] is NULL");
  CHECK_OK(dlf_bundle_get(file, "steps", &t));
  targets[0] = t;
  CHECK_FAILS(dlf_bundle_read_into(file, 1, names, targets), DLF_E_READ_ONLY, "steps");
  dlf_free(t), dlf_bundle_close(file);
}

static void a_triggered_flag_ends_whatever_reads_a_file(void) {
  dlf_bundle *file = opened(CHECKPOINTS "weights.pt"), *all;
  dlf_tensor *t, *target;
  dlf_findings *found;
  dlf_summary summary;
  dlf_cancel *flag;
  const char *name = "head.bias", *path = scratch("cancelled.safetensors");
  CHECK_OK(dlf_zeros(DLF_FLOAT32, 1, (int64_t[]){4}, &target));
  CHECK_OK(dlf_cancel_create(&flag));
  dlf_cancel_bind(flag);
  dlf_cancel_trigger(flag);
  // These reads are short: a thread looks at its flag only now and then, and others could finish first.
  dlf_set_threads(1);
  usleep(100000);
  const dlf_status statuses[] = {
      dlf_bundle_read(file, name, 0, &t),
      dlf_bundle_read_all(file, 0, &all),
      dlf_bundle_read_into(file, 1, &name, (const dlf_tensor *[]){target}),
      dlf_bundle_stats(file, name, 1, NULL, NULL, &summary),
      dlf_diff(file, file, NULL, &found),
      dlf_convert(1, (const dlf_bundle *[]){file}, path, NULL, &found),
  };
  dlf_set_threads(0);
  dlf_cancel_free(flag);
  for (size_t i = 0; i < COUNT(statuses); i++)
    if (statuses[i] != DLF_E_CANCELLED)
      check_fail(__FILE__, __LINE__, "call %d gave %s", (int)i, dlf_status_name(statuses[i]));
  CHECK(!t && !all && !found && access(path, F_OK) != 0);
  CHECK_OK(dlf_bundle_read_into(file, 1, &name, (const dlf_tensor *[]){target}));
  CHECK_PRINTS(target, "[0.5 1 1.5 2]");
  dlf_free(target), dlf_bundle_close(file);
}

int main(void) {
  RUN(both_forms_of_a_pytorch_file_open_as_views);
  RUN(a_quantised_member_is_decoded_or_given_raw);
  RUN(a_read_gives_a_new_row_major_tensor);
  RUN(reading_all_casts_the_floats_and_keeps_the_tree_and_the_ties);
  RUN(reading_into_tensors_checks_everything_before_it_writes);
  RUN(a_bundle_of_tensors_shares_them);
  RUN(reading_refuses_bad_arguments);
  RUN(a_triggered_flag_ends_whatever_reads_a_file);
  return finish();
}
