// Files that grow by rows, and files that are filled in place.
#include "file_support.h"

static const int64_t three[] = {3};

static void cut_short(const char *path, long by) {
  struct stat info;
  CHECK(stat(path, &info) == 0 && truncate(path, info.st_size - by) == 0);
}

static void a_reader_sees_the_rows_that_were_flushed(void) {
  const char *path = scratch("log.npy");
  dlf_tensor *rows = ramp(), *row;
  dlf_appender *log;
  CHECK_OK(dlf_slice(rows, 1, INT64_MAX, INT64_MIN, -1, &row));
  CHECK_OK(dlf_appender_open(path, DLF_FLOAT32, 1, three, 0, &log));
  CHECK_OK(dlf_appender_extend(log, row));
  CHECK_EQ(dlf_appender_count(log), 2);
  CHECK_OK(dlf_appender_flush(log, 0));
  CHECK_FILE(path, "", "⎡2 1 0⎤\n⎣5 4 3⎦");
  dlf_free(row);
  CHECK_OK(dlf_select(rows, 0, 0, &row));
  CHECK_OK(dlf_appender_append(log, row));
  CHECK_OK(dlf_appender_flush(log, DLF_APPEND_SYNC));
  CHECK_OK(dlf_appender_append(log, row));
  CHECK_OK(dlf_appender_close(log));
  CHECK_FILE(path, "", "⎡2 1 0⎤\n⎢5 4 3⎥\n⎢0 1 2⎥\n⎣0 1 2⎦");
  dlf_free(rows), dlf_free(row);
}

static void one_appender_at_a_time_continues_a_file_with_its_own_rows(void) {
  const char *path = scratch("continued.npy");
  dlf_tensor *rows = ramp();
  dlf_appender *log, *second;
  dlf_desc row;
  CHECK_OK(dlf_save(path, 1, NULL, (const dlf_tensor *[]){rows}, NULL));
  CHECK_FAILS(dlf_appender_open(path, DLF_INT8, 1, three, 0, &log), DLF_E_INVALID, "int8");
  CHECK_OK(dlf_appender_open(path, 0, -1, NULL, DLF_APPEND_SYNC, &log));
  CHECK_OK(dlf_appender_describe(log, &row));
  CHECK(row.dtype == DLF_INT32 && row.ndim == 1 && row.shape[0] == 3 && !row.data && !row.strides);
  CHECK_FAILS(dlf_appender_open(path, 0, -1, NULL, 0, &second), DLF_E_DENIED, "continued.npy");
  CHECK_FAILS(dlf_appender_append(log, rows), DLF_E_INVALID, "[2, 3]");
  CHECK_EQ(dlf_appender_count(log), 2);
  CHECK_OK(dlf_appender_close(log));
  dlf_free(rows);
}

static void a_file_that_was_cut_short_gives_its_whole_rows_on_request(void) {
  const char *path = scratch("cut.npy");
  dlf_tensor *rows = ramp();
  dlf_bundle *file;
  dlf_appender *log;
  CHECK_OK(dlf_save(path, 1, NULL, (const dlf_tensor *[]){rows}, NULL));
  cut_short(path, 5);
  CHECK_FAILS(dlf_file_open(path, DLF_MAP_READ, &file), DLF_E_FORMAT, "cut.npy");
  CHECK_OK(dlf_file_open(path, DLF_FILE_WHOLE_ROWS, &file));
  CHECK_MEMBER(file, "", "[[0 1 2]]");
  dlf_bundle_close(file);
  CHECK_FAILS(dlf_appender_open(path, 0, -1, NULL, 0, &log), DLF_E_FORMAT, "cut.npy");
  CHECK_OK(dlf_appender_open(path, 0, -1, NULL, DLF_APPEND_WHOLE_ROWS, &log));
  CHECK_OK(dlf_appender_extend(log, rows));
  CHECK_OK(dlf_appender_close(log));
  CHECK_FILE(path, "", "⎡0 1 2⎤\n⎢0 1 2⎥\n⎣3 4 5⎦");
  dlf_free(rows);
}

static void an_appender_refuses_bad_arguments(void) {
  const char *path = scratch("bad.npy");
  dlf_appender *log;
  dlf_desc row;
  CHECK_FAILS(dlf_appender_open(NULL, DLF_INT8, 0, NULL, 0, &log), DLF_E_INVALID, "path is NULL");
  CHECK_FAILS(dlf_appender_open(path, DLF_INT8, 1, NULL, 0, &log), DLF_E_INVALID, "shape is NULL");
  CHECK_FAILS(dlf_appender_open(path, DLF_INT8, -2, three, 0, &log), DLF_E_INVALID, "-2");
  CHECK_FAILS(dlf_appender_open(path, DLF_INT8, 1, (int64_t[]){-3}, 0, &log), DLF_E_INVALID, "-3");
  CHECK_FAILS(dlf_appender_open(path, DLF_INT8, 0, NULL, 1u << 31, &log), DLF_E_INVALID, "flags");
  CHECK_FAILS(dlf_appender_open(path, DLF_INT8, 0, NULL, 0, NULL), DLF_E_INVALID, "out is NULL");
  CHECK_FAILS(dlf_appender_open(path, DLF_BFLOAT16, 0, NULL, 0, &log), DLF_E_UNSUPPORTED, "bfloat16");
  CHECK_FAILS(dlf_appender_open(path, 0, -1, NULL, 0, &log), DLF_E_NOT_FOUND, "needs a dtype");
  CHECK(log == NULL && access(path, F_OK) != 0);

  CHECK_FAILS(dlf_appender_append(NULL, NULL), DLF_E_INVALID, "appender is NULL");
  CHECK_FAILS(dlf_appender_extend(NULL, NULL), DLF_E_INVALID, "appender is NULL");
  CHECK_FAILS(dlf_appender_flush(NULL, 0), DLF_E_INVALID, "appender is NULL");
  CHECK_FAILS(dlf_appender_describe(NULL, &row), DLF_E_INVALID, "appender is NULL");
  CHECK(dlf_appender_count(NULL) == 0 && dlf_appender_close(NULL) == DLF_OK);

  CHECK_OK(dlf_appender_open(path, DLF_INT8, 0, NULL, 0, &log));
  CHECK_FAILS(dlf_appender_append(log, NULL), DLF_E_INVALID, "row is NULL");
  CHECK_FAILS(dlf_appender_extend(log, NULL), DLF_E_INVALID, "rows is NULL");
  CHECK_FAILS(dlf_appender_flush(log, DLF_APPEND_WHOLE_ROWS), DLF_E_INVALID, "flags");
  CHECK_FAILS(dlf_appender_describe(log, NULL), DLF_E_INVALID, "out is NULL");
  CHECK_OK(dlf_appender_close(log));
}

static const dlf_desc declared[] = {{.dtype = DLF_INT32, .ndim = 1, .shape = three}, {.dtype = DLF_UINT8}};

static void a_draft_has_no_name_until_it_is_committed_and_its_views_outlive_it(void) {
  const char *path = scratch("filled.safetensors"), *names[] = {"x", "flag"};
  dlf_save_options options = {.struct_size = sizeof options, .metadata = "{\"by\": \"C\"}"};
  dlf_draft *draft;
  dlf_bundle *views, *file;
  dlf_tensor *x;
  CHECK_OK(dlf_file_create(path, 2, names, declared, &options, &draft));
  CHECK_OK(dlf_draft_bundle(draft, &views));
  CHECK_OK(dlf_bundle_get(views, "x", &x));
  dlf_bundle_close(views);
  ints(x)[0] = 7;
  CHECK(access(path, F_OK) != 0);
  CHECK_OK(dlf_draft_commit(draft));
  ints(x)[2] = 9;
  dlf_free(x);
  file = opened(path);
  CHECK_MEMBER(file, "x", "[7 0 9]");
  CHECK_MEMBER(file, "flag", "0");
  CHECK_TEXT(dlf_bundle_metadata(file), "{\"by\":\"C\"}");
  dlf_bundle_close(file);
}

static void a_draft_that_is_closed_or_comes_second_leaves_the_path_as_it_was(void) {
  const char *path = scratch("kept.npy");
  dlf_save_options options = {.struct_size = sizeof options, .flags = DLF_SAVE_NO_OVERWRITE};
  dlf_draft *first, *second;
  CHECK_OK(dlf_file_create(path, 1, NULL, &declared[0], &options, &first));
  CHECK_OK(dlf_file_create(path, 1, NULL, &declared[1], &options, &second));
  CHECK_OK(dlf_draft_commit(first));
  CHECK_FAILS(dlf_draft_commit(second), DLF_E_EXISTS, "kept.npy");
  CHECK_OK(dlf_file_create(path, 1, NULL, &declared[1], NULL, &second));
  dlf_draft_close(second);
  CHECK_FILE(path, "", "[0 0 0]");
}

static void a_draft_refuses_bad_arguments(void) {
  const char *path = scratch("bad.safetensors"), *twice[] = {"x", "x"};
  const dlf_desc shapeless = {.dtype = DLF_INT8, .ndim = 1}, typeless = {.ndim = 0};
  dlf_draft *draft;
  dlf_bundle *views;
  CHECK_FAILS(dlf_file_create(NULL, 1, NULL, declared, NULL, &draft), DLF_E_INVALID, "path is NULL");
  CHECK_FAILS(dlf_file_create(path, 2, NULL, declared, NULL, &draft), DLF_E_INVALID, "names is NULL");
  CHECK_FAILS(dlf_file_create(path, 1, NULL, NULL, NULL, &draft), DLF_E_INVALID, "members is NULL");
  CHECK_FAILS(dlf_file_create(path, 1, NULL, &shapeless, NULL, &draft), DLF_E_INVALID, "shape is NULL");
  CHECK_FAILS(dlf_file_create(path, 1, NULL, &typeless, NULL, &draft), DLF_E_INVALID, "dtype");
  CHECK_FAILS(dlf_file_create(path, 2, twice, declared, NULL, &draft), DLF_E_INVALID, "\"x\"");
  CHECK_FAILS(dlf_file_create(path, 1, NULL, declared, NULL, NULL), DLF_E_INVALID, "out is NULL");
  CHECK_FAILS(dlf_file_create(scratch("x.npz"), 1, twice, declared, NULL, &draft), DLF_E_UNSUPPORTED, "npz");
  CHECK_FAILS(dlf_draft_bundle(NULL, &views), DLF_E_INVALID, "draft is NULL");
  CHECK_FAILS(dlf_draft_commit(NULL), DLF_E_INVALID, "draft is NULL");
  CHECK(draft == NULL && views == NULL);
  dlf_draft_close(NULL);
}

int main(void) {
  RUN(a_reader_sees_the_rows_that_were_flushed);
  RUN(one_appender_at_a_time_continues_a_file_with_its_own_rows);
  RUN(a_file_that_was_cut_short_gives_its_whole_rows_on_request);
  RUN(an_appender_refuses_bad_arguments);
  RUN(a_draft_has_no_name_until_it_is_committed_and_its_views_outlive_it);
  RUN(a_draft_that_is_closed_or_comes_second_leaves_the_path_as_it_was);
  RUN(a_draft_refuses_bad_arguments);
  return finish();
}
