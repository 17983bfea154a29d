// Mapping, opening and saving files, and .t7 graphs.
#include "file_support.h"

#define T7 "tests/data/t7/"

// One member, which outlives its bundle.
static dlf_status load(const char *path, uint32_t mode, const char *name, dlf_tensor **out) {
  dlf_bundle *bundle;
  dlf_status status = dlf_file_open(path, mode, &bundle);
  if (status == DLF_OK) status = dlf_bundle_get(bundle, name, out);
  dlf_bundle_close(bundle);
  return status;
}

static void only_shared_mappings_change_the_file(void) {
  const char *path = scratch("raw");
  dlf_tensor *created, *private, *shared, *read;
  CHECK_OK(dlf_map(path, DLF_MAP_CREATE, 8, DLF_INT32, 1, (int64_t[]){3}, &created));
  CHECK_OK(dlf_map(path, DLF_MAP_PRIVATE, 8, DLF_INT32, 1, (int64_t[]){-1}, &private));
  CHECK_OK(dlf_map(path, DLF_MAP_SHARED, 12, DLF_INT32, 1, (int64_t[]){-1}, &shared));
  ints(created)[0] = 1, ints(private)[1] = 2, ints(shared)[1] = 3;
  CHECK_OK(dlf_flush(shared));
  CHECK_FAILS(dlf_flush(private), DLF_E_INVALID, "private");
  CHECK_OK(dlf_map(path, DLF_MAP_READ, 0, DLF_INT32, 1, (int64_t[]){-1}, &read));
  CHECK(memcmp(ints(read), (int32_t[]){0, 0, 1, 0, 3}, 20) == 0);
  CHECK(dlf_flags(read) == DLF_FLAG_READ_ONLY && dlf_origin(read) == DLF_ORIGIN_MAPPED);
  dlf_free(created), dlf_free(private), dlf_free(shared), dlf_free(read);

  CHECK_FAILS(dlf_map(path, DLF_MAP_CREATE, 0, DLF_INT8, 0, NULL, &read), DLF_E_EXISTS, "raw");
  CHECK_FAILS(dlf_map(path, 4, 0, DLF_INT8, 0, NULL, &read), DLF_E_INVALID, "mode is 4");
  CHECK_FAILS(dlf_map(NULL, 0, 0, DLF_INT8, 0, NULL, &read), DLF_E_INVALID, "path is NULL");
  CHECK(read == NULL);
}

static void a_bundle_lists_describes_and_gives_its_members(void) {
  dlf_bundle *bundle;
  dlf_desc desc;
  dlf_tensor *t;
  CHECK_OK(dlf_file_open(FILES "with_config.npz", DLF_MAP_READ, &bundle));
  CHECK_EQ(dlf_bundle_count(bundle), 3);
  CHECK(dlf_bundle_name(bundle, 2) && !dlf_bundle_name(bundle, 3));
  CHECK_TEXT(dlf_bundle_metadata(bundle), "{}");
  CHECK_OK(dlf_bundle_describe(bundle, "weights", &desc));
  CHECK(!desc.data && desc.dtype == DLF_FLOAT32 && desc.ndim == 2 && desc.strides[0] == 5);
  CHECK_FAILS(dlf_bundle_get(bundle, "config", &t), DLF_E_UNSUPPORTED, "object");
  CHECK_FAILS(dlf_bundle_get(bundle, "nothing", &t), DLF_E_NOT_FOUND, "nothing");
  dlf_bundle_close(bundle);
}

static void a_bundle_and_a_graph_list_what_was_skipped(void) {
  dlf_bundle *bundle;
  dlf_graph *graph;
  dlf_tensor *t;
  CHECK_OK(dlf_file_open(FILES "rezipped.npz", DLF_FILE_VERIFY, &bundle));
  CHECK(dlf_bundle_skipped_count(bundle) == 3 && dlf_bundle_skipped_count(NULL) == 0);
  CHECK_TEXT(dlf_bundle_skipped_name(bundle, 2), "data/.DS_Store");
  CHECK_TEXT(dlf_bundle_skipped_cause(bundle, 2), "it is not a .npy file");
  CHECK(!dlf_bundle_skipped_name(bundle, 3) && !dlf_bundle_skipped_cause(NULL, 0));
  CHECK_FAILS(dlf_bundle_skipped_bytes(bundle, 3, &t), DLF_E_INVALID, "index is 3");
  CHECK_OK(dlf_bundle_skipped_bytes(bundle, 0, &t));
  dlf_bundle_close(bundle);
  CHECK(memcmp(dlf_data(t), "\0\5\26\7", 4) == 0);
  dlf_free(t);
  CHECK_OK(dlf_graph_open(FILES "rezipped.npz", DLF_MAP_READ, &graph));
  CHECK(dlf_graph_skipped_count(graph) == 3 && !dlf_graph_skipped_name(graph, 3));
  CHECK_TEXT(dlf_graph_skipped_name(graph, 2), "data/.DS_Store");
  CHECK_TEXT(dlf_graph_skipped_cause(graph, 2), "it is not a .npy file");
  dlf_graph_close(graph);
}

static void flags_choose_between_views_and_copies(void) {
  const char *path = FILES "unpadded.safetensors";
  dlf_tensor *copy, *view;
  CHECK_FAILS(load(path, DLF_FILE_NO_COPY, "ids", &view), DLF_E_NEEDS_COPY, "not aligned");
  CHECK_OK(load(path, DLF_MAP_READ, "ids", &copy));
  CHECK_OK(load(path, DLF_FILE_UNALIGNED, "ids", &view));
  CHECK(dlf_origin(copy) == DLF_ORIGIN_ALLOCATED && dlf_origin(view) == DLF_ORIGIN_MAPPED);
  CHECK(memcmp(dlf_data(copy), dlf_data(view), dlf_nbytes(copy)) == 0);
  dlf_free(copy), dlf_free(view);
  CHECK_OK(load(FILES "int32.npy", DLF_FILE_COPY, "", &copy));
  CHECK(dlf_origin(copy) == DLF_ORIGIN_ALLOCATED && dlf_flags(copy) == 0);
  dlf_free(copy);
}

static void bad_files_and_modes_have_their_own_statuses(void) {
  dlf_tensor *t;
  CHECK_FAILS(load(FILES "absent", 0, "", &t), DLF_E_NOT_FOUND, "absent");
  CHECK_FAILS(load(FILES "cloned.safetensors", 0, "", &t), DLF_E_FORMAT, "Git LFS");
  CHECK_FAILS(load(T7 "truncated.t7", 0, "", &t), DLF_E_FORMAT, "it ends after 703 bytes");
  CHECK_FAILS(load(FILES "int8.npy", DLF_MAP_CREATE, "", &t), DLF_E_INVALID, "create");
  CHECK_FAILS(load(FILES "int8.npy", 1024, "", &t), DLF_E_INVALID, "unknown");
}

static void each_format_saves_any_strides_to_a_path_and_to_bytes(void) {
  const char *formats[] = {"npy", "npz", "safetensors", "t7"};
  dlf_tensor *t = ramp(), *turned, *bytes, *from_path, *from_bytes;
  CHECK_OK(dlf_permute(t, 2, (int32_t[]){1, 0}, &turned));
  const dlf_tensor *tensors[] = {turned};
  for (size_t i = 0; i < COUNT(formats); i++) {
    dlf_save_options options = {.struct_size = sizeof options, .format = formats[i]};
    dlf_bundle *bundle;
    CHECK_OK(dlf_save(scratch("any"), 1, NULL, tensors, &options));
    CHECK_OK(load(scratch("any"), DLF_FILE_NO_COPY, "", &from_path));
    CHECK_OK(dlf_save_bytes(1, NULL, tensors, &options, &bytes));
    CHECK_OK(dlf_file_open_bytes(bytes, DLF_MAP_READ, &bundle));
    dlf_free(bytes);
    CHECK_OK(dlf_bundle_get(bundle, "", &from_bytes));
    dlf_bundle_close(bundle);
    char text[2][64];
    size_t length;
    CHECK_OK(dlf_format(from_path, text[0], sizeof *text, &length));
    CHECK_OK(dlf_format(from_bytes, text[1], sizeof *text, &length));
    CHECK_TEXT(text[0], text[1]);
    CHECK_OK(dlf_format(turned, text[1], sizeof *text, &length));
    CHECK_TEXT(text[0], text[1]);
    dlf_free(from_path), dlf_free(from_bytes);
  }
  dlf_free(t), dlf_free(turned);
}

static int to_file(void *file, const void *bytes, size_t size) { return fwrite(bytes, 1, size, file) != size; }

static int refuse(void *calls, const void *bytes, size_t size) {
  (void)bytes, (void)size;
  ++*(int *)calls;
  return 28;
}

static void each_format_saves_through_a_function(void) {
  dlf_tensor *t = ramp(), *back;
  const dlf_tensor *tensors[] = {t};
  const char *formats[] = {"npy", "npz", "safetensors", "t7"};
  dlf_save_options options = {.struct_size = sizeof options};
  int calls = 0;
  CHECK_FAILS(dlf_save_stream(refuse, &calls, 1, NULL, tensors, &options), DLF_E_INVALID, "no format");
  for (size_t i = 0; i < COUNT(formats); i++) {
    options.format = formats[i];
    FILE *file = fopen(scratch("streamed"), "wb");
    CHECK_OK(dlf_save_stream(to_file, file, 1, NULL, tensors, &options));
    fclose(file);
    CHECK_OK(load(scratch("streamed"), DLF_FILE_NO_COPY | DLF_FILE_VERIFY, "", &back));
    CHECK(dlf_nbytes(back) == dlf_nbytes(t) && memcmp(dlf_data(back), dlf_data(t), dlf_nbytes(t)) == 0);
    dlf_free(back);
    CHECK_FAILS(dlf_save_stream(refuse, &calls, 1, NULL, tensors, &options), DLF_E_IO, "returned 28");
  }
  CHECK_EQ(calls, 4);
  CHECK_FAILS(dlf_save_stream(NULL, NULL, 1, NULL, tensors, &options), DLF_E_INVALID, "write is NULL");
  CHECK_FAILS(dlf_save_tree_stream(NULL, NULL, 0, NULL, &options), DLF_E_INVALID, "write is NULL");
  dlf_free(t);
}

static void options_give_shards_metadata_and_no_overwriting(void) {
  dlf_tensor *t = ramp(), *bytes;
  dlf_bundle *bundle;
  const char *names[] = {"a", "b"}, *path = scratch("m.safetensors");
  const dlf_tensor *tensors[] = {t, t};
  dlf_save_options options = {.struct_size = sizeof options,
                              .flags = DLF_SAVE_NO_SYNC | DLF_SAVE_NO_OVERWRITE,
                              .metadata = "{\"by\": \"C\"}",
                              .shard_bytes = 24};
  CHECK_OK(dlf_save(path, 2, names, tensors, &options));
  CHECK(access(scratch("m-00002-of-00002.safetensors"), R_OK) == 0);
  CHECK_OK(dlf_file_open(path, DLF_MAP_READ, &bundle));
  CHECK_TEXT(dlf_bundle_metadata(bundle), "{\"by\":\"C\",\"total_size\":48}");
  dlf_bundle_close(bundle);
  CHECK_FAILS(dlf_save(path, 2, names, tensors, &options), DLF_E_EXISTS, "index.json");

  options.flags = 1u << 31;
  CHECK_FAILS(dlf_save(path, 2, names, tensors, &options), DLF_E_INVALID, "flags");
  CHECK_FAILS(dlf_save(scratch("m.bin"), 2, names, tensors, NULL), DLF_E_INVALID, "no format");
  CHECK_FAILS(dlf_save(path, 2, NULL, tensors, NULL), DLF_E_INVALID, "names is NULL");
  CHECK_FAILS(dlf_save_bytes(2, names, tensors, NULL, &bytes), DLF_E_INVALID, "no format");
  tensors[1] = NULL;
  CHECK_FAILS(dlf_save(path, 2, names, tensors, NULL), DLF_E_INVALID, "tensors[1] is NULL");
  dlf_free(t);
}

static void a_save_casts_and_keeps_the_metadata_of_an_opened_file(void) {
  dlf_bundle *source = opened(CHECKPOINTS "tiny.gguf"), *saved;
  dlf_tensor *ids = ramp(), *norm;
  CHECK_OK(dlf_bundle_get(source, "norm", &norm));
  const char *names[] = {"ids", "norm"}, *path = scratch("cast.safetensors");
  const dlf_tensor *tensors[] = {ids, norm};
  dlf_save_options options = {.struct_size = sizeof options, .keep_metadata = source, .dtype = DLF_FLOAT16};
  for (int all = 0; all < 2; all++) {
    options.flags = all ? DLF_SAVE_CAST_ALL : 0;
    CHECK_OK(dlf_save(path, 2, names, tensors, &options));
    saved = opened(path);
    CHECK_EQ(dtype_in(saved, "norm"), DLF_FLOAT16);
    CHECK_EQ(dtype_in(saved, "ids"), all ? DLF_FLOAT16 : DLF_INT32);
    CHECK(strstr(dlf_bundle_metadata(saved), "llama"));
    dlf_bundle_close(saved);
  }
  options.dtype = 1;
  CHECK_FAILS(dlf_save(path, 2, names, tensors, &options), DLF_E_INVALID, "dtype");
  options.reserved = 1;
  CHECK_FAILS(dlf_save(path, 2, names, tensors, &options), DLF_E_INVALID, "reserved");
  dlf_free(ids), dlf_free(norm), dlf_bundle_close(source);
}

static void the_shorter_options_of_an_earlier_release_are_read_no_further(void) {
  dlf_tensor *t = ramp(), *bytes;
  dlf_save_options options;
  memset(&options, 0xff, sizeof options);
  options.struct_size = offsetof(dlf_save_options, keep_metadata);
  options.flags = 0, options.format = "raw", options.metadata = NULL, options.shard_bytes = 0;
  CHECK_OK(dlf_save_bytes(1, NULL, (const dlf_tensor *[]){t}, &options, &bytes));
  CHECK(dlf_nbytes(bytes) == 24 && memcmp(dlf_data(bytes), dlf_data(t), 24) == 0);
  dlf_free(t), dlf_free(bytes);
}

static void a_size_is_in_powers_of_1000_or_1024(void) {
  uint64_t bytes;
  CHECK(dlf_parse_size("10MB", &bytes) == DLF_OK && bytes == 10000000);
  CHECK(dlf_parse_size("1.5KiB", &bytes) == DLF_OK && bytes == 1536);
  CHECK_FAILS(dlf_parse_size("lots", &bytes), DLF_E_INVALID, "expected a size");
  CHECK_FAILS(dlf_parse_size(NULL, &bytes), DLF_E_INVALID, "text is NULL");
  CHECK_FAILS(dlf_parse_size("1", NULL), DLF_E_INVALID, "out is NULL");
}

static void device_memory_is_refused_untouched(void) {
  dlf_desc desc = {(void *)64, {DLF_DEVICE_CUDA, 0}, 0, DLF_UINT8, NULL, NULL, 0};
  dlf_tensor *t;
  dlf_bundle *bundle;
  CHECK_OK(dlf_wrap(&desc, 1, 0, NULL, NULL, &t));
  const dlf_tensor *tensors[] = {t};
  dlf_node node = {.kind = DLF_NODE_TENSOR, .tensor = t};
  CHECK_FAILS(dlf_save(scratch("gpu.t7"), 1, NULL, tensors, NULL), DLF_E_UNSUPPORTED, "device");
  CHECK_FAILS(dlf_graph_save(scratch("gpu.t7"), 1, &node, NULL), DLF_E_UNSUPPORTED, "device");
  CHECK_FAILS(dlf_file_open_bytes(t, DLF_MAP_READ, &bundle), DLF_E_UNSUPPORTED, "device");
  CHECK(access(scratch("gpu.t7"), F_OK) != 0);
  dlf_free(t);
}

static const dlf_node *field(const dlf_node *nodes, const dlf_node *table, const char *name) {
  for (size_t i = 0; i < table->pair_count; i++) {
    const dlf_node *key = &nodes[table->pairs[2 * i]];
    if (key->text_size == strlen(name) && memcmp(key->text, name, key->text_size) == 0)
      return &nodes[table->pairs[2 * i + 1]];
  }
  check_fail(__FILE__, __LINE__, "no field %s", name);
}

#define KEY(name) {.kind = DLF_NODE_STRING, .text = name, .text_size = sizeof name - 1}

static void a_graph_keeps_its_cycles_and_shared_storages(void) {
  dlf_tensor *t = ramp(), *row, *bytes, *kept;
  dlf_graph *graph;
  CHECK_OK(dlf_select(t, 0, 1, &row));
  const uint32_t pairs[] = {1, 0, 2, 3, 4, 5, 6, 7};
  dlf_node written[] = {
      {.kind = DLF_NODE_TABLE, .pairs = pairs, .pair_count = 4},
      KEY("self"),
      KEY("all"),
      {.kind = DLF_NODE_TENSOR, .tensor = t},
      KEY("row"),
      {.kind = DLF_NODE_TENSOR, .tensor = row},
      KEY("on"),
      {.kind = DLF_NODE_BOOLEAN, .number = 1},
  };
  CHECK_OK(dlf_graph_save_bytes(COUNT(written), written, NULL, &bytes));
  CHECK_OK(dlf_graph_open_bytes(bytes, DLF_FILE_COPY, &graph));
  memset(dlf_data(bytes), 0, dlf_nbytes(bytes));
  dlf_free(bytes);
  const dlf_node *nodes = dlf_graph_nodes(graph);
  CHECK_EQ(dlf_graph_count(graph), COUNT(written));
  CHECK(field(nodes, nodes, "self") == nodes && field(nodes, nodes, "on")->number == 1);
  ints(field(nodes, nodes, "all")->tensor)[4] = 40;
  CHECK_OK(dlf_share(field(nodes, nodes, "row")->tensor, &kept));
  dlf_graph_close(graph);
  CHECK(ints(kept)[0] == 3 && ints(kept)[1] == 40);

  CHECK_FAILS(dlf_graph_save_bytes(7, written, NULL, &bytes), DLF_E_INVALID, "only 7 nodes");
  written[2].kind = 99;
  CHECK_FAILS(dlf_graph_save_bytes(8, written, NULL, &bytes), DLF_E_INVALID, "nodes[2]");
  dlf_free(t), dlf_free(row), dlf_free(kept);
}

static void the_nodes_that_were_read_can_be_saved(void) {
  dlf_graph *graph, *again;
  CHECK_OK(dlf_graph_open(T7 "model.t7", DLF_MAP_READ, &graph));
  size_t count = dlf_graph_count(graph);
  CHECK_OK(dlf_graph_save(scratch("model.net"), count, dlf_graph_nodes(graph), NULL));
  dlf_graph_close(graph);
  CHECK_OK(dlf_graph_open(scratch("model.net"), DLF_FILE_NO_COPY, &again));
  const dlf_node *root = dlf_graph_nodes(again);
  CHECK_EQ(dlf_graph_count(again), count);
  CHECK(root->text_size == 13 && memcmp(root->text, "nn.Sequential", 13) == 0);
  dlf_graph_close(again);
  dlf_graph_close(NULL);
  CHECK(dlf_graph_count(NULL) == 0 && dlf_graph_nodes(NULL) == NULL);
}

int main(void) {
  RUN(only_shared_mappings_change_the_file);
  RUN(a_bundle_lists_describes_and_gives_its_members);
  RUN(a_bundle_and_a_graph_list_what_was_skipped);
  RUN(flags_choose_between_views_and_copies);
  RUN(bad_files_and_modes_have_their_own_statuses);
  RUN(each_format_saves_any_strides_to_a_path_and_to_bytes);
  RUN(each_format_saves_through_a_function);
  RUN(options_give_shards_metadata_and_no_overwriting);
  RUN(a_save_casts_and_keeps_the_metadata_of_an_opened_file);
  RUN(the_shorter_options_of_an_earlier_release_are_read_no_further);
  RUN(a_size_is_in_powers_of_1000_or_1024);
  RUN(device_memory_is_refused_untouched);
  RUN(a_graph_keeps_its_cycles_and_shared_storages);
  RUN(the_nodes_that_were_read_can_be_saved);
  return finish();
}
