// The edges of the C calls for plain arguments, computing with pointers, held tensors and runs, in this process.
#include "producer.h"

#define NAMES(...) ((const char *const[]){__VA_ARGS__})
#define TENSORS(...) ((const dlf_tensor *const[]){__VA_ARGS__})
#define ARGUMENT(...) (&(const dlf_argument){__VA_ARGS__})
// A failure must overwrite it with NULL.
#define STALE ((void *)&alice)

static dlf_location *alice;
// (x: float32[2], by: float32[]) -> (x * by, x + bias), where the bias is [1 2].
static dlf_plan *plan;
static dlf_tensor *pair, *three;
static dlf_pointer *plan_there, *pair_there;

static dlf_tensor *floats(int32_t ndim, float first, float second) {
  dlf_tensor *t;
  CHECK_OK(dlf_empty(DLF_FLOAT32, ndim, DIMS(2), &t));
  memcpy(dlf_data(t), (float[]){first, second}, dlf_nbytes(t));
  return t;
}

// Frees the tensor. The text is valid until the next call.
static const char *shown(dlf_tensor *t) {
  const char *text = printed(t);
  dlf_free(t);
  return text;
}

// Frees the pointer.
static dlf_tensor *fetched(dlf_pointer *pointer) {
  dlf_tensor *t;
  CHECK_OK(dlf_pointer_get(pointer, 0, PATIENCE_MS, &t));
  dlf_pointer_free(pointer);
  return t;
}

static void a_plan_and_a_tensor_are_sent(void) {
  dlf_plan_builder *builder;
  pair = floats(1, 1, 2), three = floats(0, 3, 0);
  CHECK_OK(dlf_plan_builder_create("two", &builder));
  CHECK_OK(dlf_plan_builder_input(builder, "x", DLF_FLOAT32, 1, DIMS(2), NULL));
  CHECK_OK(dlf_plan_builder_input(builder, "by", DLF_FLOAT32, 0, NULL, NULL));
  CHECK_OK(dlf_plan_builder_state(builder, "bias", pair));
  CHECK_OK(dlf_plan_builder_op(builder, "Mul", 2, NAMES("x", "by"), 1, NAMES("product"), 0, NULL));
  CHECK_OK(dlf_plan_builder_op(builder, "Add", 2, NAMES("x", "bias"), 1, NAMES("sum"), 0, NULL));
  CHECK_OK(dlf_plan_builder_output(builder, "product", DLF_FLOAT32, 1, DIMS(2), NULL));
  CHECK_OK(dlf_plan_builder_output(builder, "sum", DLF_FLOAT32, 1, DIMS(2), NULL));
  CHECK_OK(dlf_plan_builder_build(builder, &plan));
  dlf_plan_builder_free(builder);
  CHECK_OK(dlf_location_open(NULL, "alice", NULL, &alice));
  CHECK_OK(dlf_send_plan(alice, plan, NULL, &plan_there));
  CHECK_OK(dlf_send(alice, pair, NULL, &pair_there));
}

static void an_argument_is_its_first_field_that_is_set(void) {
  int releases = 0;
  float values[] = {5, 7};
  dlf_tensor *foreign = produce(on_cpu(values, DLF_FLOAT32, 1, DIMS(2)), &releases), *out[2];
  const dlf_tree_node ten = {.kind = DLF_TREE_INT, .integer = 10};
  const dlf_argument first[] = {{.pointer = pair_there, .tensor = foreign}, {.nodes = &ten, .node_count = 1, .number = 4}};
  CHECK_OK(dlf_pointer_run(plan_there, 2, first, PATIENCE_MS, 2, out));
  CHECK_TEXT(shown(out[0]), "[10 20]");
  CHECK_TEXT(shown(out[1]), "[2 4]");

  dlf_pointer *results[2];
  const dlf_argument second[] = {{.name = "by", .number = 0.5}, {.name = "x", .tensor = foreign, .nodes = &ten}};
  CHECK_OK(dlf_location_call(alice, plan, 2, second, 2, results));
  CHECK_EQ(releases, 0);
  values[0] = 100;  // The call has its own copy.
  dlf_free(foreign);
  CHECK_TEXT(shown(fetched(results[0])), "[2.5 3.5]");
  CHECK_TEXT(shown(fetched(results[1])), "[6 9]");
}

static void a_call_with_bad_arguments_gives_no_outputs(void) {
  const dlf_tree_node text = {.kind = DLF_TREE_STRING, .text = "a", .size = 1}, unknown = {.kind = 99};
  const dlf_argument x = {.tensor = pair}, good[] = {x, {.number = 1}, {.number = 1}};
  const dlf_argument bad[] = {
      {.name = "x", .tensor = pair},        {.name = "", .number = 1},  {.name = "\xff"},
      {.nodes = &text, .node_count = 1},    {.nodes = &text},           {.tensor = pair},
      {.nodes = &unknown, .node_count = 1}, {.pointer = plan_there},
  };
  for (size_t i = 0; i < COUNT(bad); i++) {
    dlf_pointer *out[] = {STALE, STALE};
    CHECK_FAILS(dlf_pointer_call_with(plan_there, 2, ((dlf_argument[]){x, bad[i]}), 2, out), DLF_E_INVALID, "");
    CHECK(!out[0] && !out[1]);
  }
  dlf_pointer *out[3];
  dlf_tensor *got[] = {STALE, STALE};
  CHECK_FAILS(dlf_pointer_call_with(NULL, 2, good, 2, out), DLF_E_INVALID, "plan");
  CHECK_FAILS(dlf_pointer_call_with(pair_there, 2, good, 2, out), DLF_E_INVALID, "plan");
  CHECK_FAILS(dlf_pointer_call_with(plan_there, 2, NULL, 2, out), DLF_E_INVALID, "arguments");
  CHECK_FAILS(dlf_pointer_call_with(plan_there, 1, good, 2, out), DLF_E_INVALID, "by");
  CHECK_FAILS(dlf_pointer_call_with(plan_there, 3, good, 2, out), DLF_E_INVALID, "");
  CHECK_FAILS(dlf_pointer_call_with(plan_there, 2, good, 3, out), DLF_E_INVALID, "output_count");
  CHECK_FAILS(dlf_pointer_call_with(plan_there, 2, good, 2, NULL), DLF_E_INVALID, "NULL");
  CHECK_FAILS(dlf_location_call(NULL, plan, 2, good, 2, out), DLF_E_INVALID, "at");
  CHECK_FAILS(dlf_location_call(alice, NULL, 2, good, 2, out), DLF_E_INVALID, "plan");
  CHECK_FAILS(dlf_location_call(alice, plan, 2, good, 1, out), DLF_E_INVALID, "output_count");
  CHECK_FAILS(dlf_pointer_run(plan_there, 2, good, -5, 2, got), DLF_E_INVALID, "timeout_ms");
  CHECK(!got[0] && !got[1]);
  CHECK_FAILS(dlf_pointer_run(plan_there, 2, good, 0, 1, got), DLF_E_INVALID, "output_count");
}

static void a_whole_number_is_an_integer_unless_a_node_says_otherwise(void) {
  dlf_pointer *integers, *out;
  CHECK_OK(dlf_pointer_cast(pair_there, DLF_INT8, &integers));
  const dlf_tree_node two = {.kind = DLF_TREE_FLOAT, .number = 2};
  const struct {
    dlf_argument factor;
    dlf_dtype dtype;
    const char *text;
  } cases[] = {{{.name = "ignored", .number = 2}, DLF_INT8, "[2 4]"},
               {{.number = 2.5}, DLF_FLOAT64, "[2.5 5]"},
               {{.nodes = &two, .node_count = 1}, DLF_FLOAT64, "[2 4]"}};
  for (size_t i = 0; i < COUNT(cases); i++) {
    CHECK_OK(dlf_pointer_combine(DLF_MULTIPLY, &cases[i].factor, ARGUMENT(.pointer = integers), &out));
    dlf_tensor *got = fetched(out);
    CHECK_EQ(dlf_describe(got)->dtype, cases[i].dtype);
    CHECK_TEXT(shown(got), cases[i].text);
  }
  CHECK_FAILS(dlf_pointer_combine(DLF_ADD, ARGUMENT(.pointer = integers), ARGUMENT(.number = 128), &out),
              DLF_E_INVALID, "128");
  dlf_pointer_free(integers);
}

static void computing_refuses_nulls_unknown_codes_and_bad_axes(void) {
  const dlf_argument *x = ARGUMENT(.pointer = pair_there);
  const dlf_tree_node list = {.kind = DLF_TREE_LIST};
  dlf_pointer *out = STALE;
  CHECK_FAILS(dlf_pointer_combine(0, x, x, &out), DLF_E_INVALID, "operation is 0");
  CHECK(!out);
  CHECK_FAILS(dlf_pointer_combine(DLF_MATMUL + 1, x, x, &out), DLF_E_INVALID, "unknown");
  CHECK_FAILS(dlf_pointer_combine(DLF_ADD, NULL, x, &out), DLF_E_INVALID, "left");
  CHECK_FAILS(dlf_pointer_combine(DLF_ADD, x, NULL, &out), DLF_E_INVALID, "right");
  CHECK_FAILS(dlf_pointer_combine(DLF_ADD, x, x, NULL), DLF_E_INVALID, "NULL");
  CHECK_FAILS(dlf_pointer_combine(DLF_ADD, ARGUMENT(.tensor = pair), ARGUMENT(.number = 1), &out), DLF_E_INVALID, "pointer");
  CHECK_FAILS(dlf_pointer_combine(DLF_ADD, x, ARGUMENT(.pointer = plan_there), &out), DLF_E_INVALID, "plan");
  CHECK_FAILS(dlf_pointer_combine(DLF_ADD, x, ARGUMENT(.nodes = &list, .node_count = 1), &out), DLF_E_INVALID,
              "neither a tensor nor a number");
  CHECK_FAILS(dlf_pointer_reduce(pair_there, 0, 0, NULL, false, &out), DLF_E_INVALID, "reduction is 0");
  CHECK_FAILS(dlf_pointer_reduce(NULL, DLF_REDUCE_SUM, 0, NULL, false, &out), DLF_E_INVALID, "pointer");
  CHECK_FAILS(dlf_pointer_reduce(pair_there, DLF_REDUCE_SUM, 1, NULL, false, &out), DLF_E_INVALID, "axes");
  CHECK_FAILS(dlf_pointer_reduce(pair_there, DLF_REDUCE_SUM, 2, ((int32_t[]){0, -1}), false, &out), DLF_E_INVALID, "");
  CHECK_FAILS(dlf_pointer_slice(pair_there, 0, 0, 2, 0, &out), DLF_E_INVALID, "step");
  CHECK_FAILS(dlf_pointer_slice(pair_there, INT32_MIN, 0, 2, 1, &out), DLF_E_INVALID, "axis");
  CHECK_FAILS(dlf_pointer_select(pair_there, 1, 0, &out), DLF_E_INVALID, "axis");
  CHECK_FAILS(dlf_pointer_transpose(pair_there, 0, 1, &out), DLF_E_INVALID, "1");
  CHECK(dlf_pointer_cast(pair_there, 0, &out) != DLF_OK && !out);
  CHECK_FAILS(dlf_pointer_cast(NULL, DLF_INT8, &out), DLF_E_INVALID, "pointer");
}

static void slices_at_the_extremes_are_those_of_a_tensor(void) {
  const int64_t ends[] = {INT64_MIN, -3, -1, 0, 2, INT64_MAX}, steps[] = {1, -1, INT64_MAX, INT64_MIN + 1};
  for (size_t i = 0; i < COUNT(ends) * COUNT(ends) * COUNT(steps); i++) {
    const int64_t start = ends[i % COUNT(ends)], stop = ends[i / COUNT(ends) % COUNT(ends)];
    const int64_t step = steps[i / COUNT(ends) / COUNT(ends)];
    dlf_tensor *view;
    dlf_pointer *out;
    char expected[64];
    CHECK_OK(dlf_slice(pair, 0, start, stop, step, &view));
    snprintf(expected, sizeof expected, "%s", shown(view));
    CHECK_OK(dlf_pointer_slice(pair_there, 0, start, stop, step, &out));
    const char *got = shown(fetched(out));
    if (strcmp(got, expected) != 0)
      check_fail(__FILE__, __LINE__, "%lld:%lld:%lld is %s, not %s", (long long)start, (long long)stop,
                 (long long)step, got, expected);
  }
}

static void a_get_fills_any_producers_writable_tensor(void) {
  int releases = 0;
  double values[2] = {0};
  dlf_tensor *foreign = produce(on_cpu(values, DLF_FLOAT64, 1, DIMS(2)), &releases);
  CHECK_OK(dlf_pointer_get_into(pair_there, foreign, 0));
  CHECK(values[0] == 1 && values[1] == 2 && releases == 0);
  CHECK_FAILS(dlf_pointer_get_into(NULL, foreign, 0), DLF_E_INVALID, "pointer");
  CHECK_FAILS(dlf_pointer_get_into(pair_there, NULL, 0), DLF_E_INVALID, "dst");
  CHECK_FAILS(dlf_pointer_get_into(pair_there, three, 0), DLF_E_INVALID, "");
  CHECK_FAILS(dlf_pointer_get_into(plan_there, foreign, 0), DLF_E_INVALID, "plan");
  foreign->flags |= DLPACK_FLAG_BITMASK_READ_ONLY;
  CHECK_FAILS(dlf_pointer_get_into(pair_there, foreign, 0), DLF_E_READ_ONLY, "");
  dlf_free(foreign);
}

static void a_run_gives_only_the_outputs_that_have_no_entry_in_into(void) {
  int releases = 0;
  float values[2] = {0};
  dlf_tensor *foreign = produce(on_cpu(values, DLF_FLOAT32, 1, DIMS(2)), &releases), *out[] = {STALE, STALE};
  dlf_run_options options = {.struct_size = sizeof options, .into = TENSORS(NULL, foreign)};
  CHECK_OK(dlf_plan_run_with(plan, 2, TENSORS(pair, three), &options, 2, out));
  CHECK(!out[1] && values[0] == 2 && values[1] == 4 && releases == 0);
  CHECK_TEXT(shown(out[0]), "[3 6]");

  // The product goes where the sum's input is.
  options.into = TENSORS(foreign, NULL);
  CHECK_OK(dlf_plan_run_with(plan, 2, TENSORS(foreign, three), &options, 2, out));
  CHECK(!out[0] && values[0] == 6 && values[1] == 12);
  CHECK_TEXT(shown(out[1]), "[3 6]");

  foreign->flags |= DLPACK_FLAG_BITMASK_READ_ONLY;
  CHECK_FAILS(dlf_plan_run_with(plan, 2, TENSORS(pair, three), &options, 2, out), DLF_E_READ_ONLY, "");
  CHECK(!out[0] && !out[1] && values[0] == 6);
  options.into = TENSORS(three, NULL);
  CHECK_FAILS(dlf_plan_run_with(plan, 2, TENSORS(pair, three), &options, 2, out), DLF_E_INVALID, "");
  dlf_free(foreign);
}

static void a_run_checks_its_options_and_counts(void) {
  const dlf_tensor *inputs[] = {pair, three};
  dlf_tensor *out[2];
  CHECK_OK(dlf_plan_run_with(plan, 2, inputs, NULL, 2, out));
  CHECK_TEXT(shown(out[0]), "[3 6]");
  CHECK_TEXT(shown(out[1]), "[2 4]");
  dlf_run_options options = {.struct_size = sizeof options, .into = TENSORS(NULL)};
  CHECK_FAILS(dlf_plan_run_with(plan, 2, inputs, &options, 1, out), DLF_E_INVALID, "output_count");
  CHECK_FAILS(dlf_plan_run_with(NULL, 2, inputs, NULL, 2, out), DLF_E_INVALID, "plan");
  CHECK_FAILS(dlf_plan_run_with(plan, 1, inputs, NULL, 2, out), DLF_E_INVALID, "");
  CHECK_FAILS(dlf_plan_run_with(plan, 2, TENSORS(pair, NULL), NULL, 2, out), DLF_E_INVALID, "inputs[1]");
  options.into = NULL, options.timeout_ms = -5;
  CHECK_FAILS(dlf_plan_run_with(plan, 2, inputs, &options, 2, out), DLF_E_INVALID, "timeout_ms");
  options.timeout_ms = DLF_FOREVER, options.flags = 1;
  CHECK_FAILS(dlf_plan_run_with(plan, 2, inputs, &options, 2, out), DLF_E_INVALID, "flags");
}

static void a_run_that_is_timed_out_or_cancelled_gives_no_output(void) {
  dlf_plan_builder *builder;
  dlf_plan *slow;
  CHECK_OK(dlf_plan_builder_create("slow", &builder));
  CHECK_OK(dlf_plan_builder_input(builder, "0", DLF_FLOAT32, 1, DIMS(-1), NULL));
  for (int i = 0; i < 200; i++) {
    char from[16], to[16];
    snprintf(from, sizeof from, "%d", i);
    snprintf(to, sizeof to, "%d", i + 1);
    CHECK_OK(dlf_plan_builder_op(builder, "Sin", 1, NAMES(from), 1, NAMES(to), 0, NULL));
  }
  CHECK_OK(dlf_plan_builder_output(builder, "200", 0, -1, NULL, NULL));
  CHECK_OK(dlf_plan_builder_build(builder, &slow));
  dlf_plan_builder_free(builder);

  dlf_tensor *x, *out = STALE;
  CHECK_OK(dlf_zeros(DLF_FLOAT32, 1, DIMS(1 << 22), &x));
  const dlf_run_options options = {.struct_size = sizeof options, .timeout_ms = 1, .threads = 1};
  CHECK_FAILS(dlf_plan_run_with(slow, 1, TENSORS(x), &options, 1, &out), DLF_E_TIMEOUT, "");
  CHECK(!out);

  dlf_cancel *cancel;
  CHECK_OK(dlf_cancel_create(&cancel));
  dlf_cancel_trigger(cancel);
  dlf_cancel_bind(cancel);
  out = STALE;
  const dlf_status status = dlf_plan_run_with(slow, 1, TENSORS(x), NULL, 1, &out);
  dlf_cancel_free(cancel);
  CHECK(status == DLF_E_CANCELLED && !out);
  dlf_free(x);
  dlf_plan_free(slow);
}

static void a_plans_contents_refuse_nulls_and_wrong_counts(void) {
  const char *text;
  dlf_bundle *state = STALE;
  dlf_plan *other = STALE;
  CHECK(!dlf_plan_sha256(NULL));
  CHECK_FAILS(dlf_plan_listing(NULL, &text), DLF_E_INVALID, "plan");
  CHECK_FAILS(dlf_plan_listing(plan, NULL), DLF_E_INVALID, "NULL");
  CHECK_FAILS(dlf_plan_state(NULL, &state), DLF_E_INVALID, "plan");
  CHECK_FAILS(dlf_plan_with_state(plan, 1, NULL, TENSORS(pair), &other), DLF_E_INVALID, "names");
  CHECK(!state && !other);
  CHECK_FAILS(dlf_plan_with_state(plan, 1, NAMES("bias"), TENSORS(NULL), &other), DLF_E_INVALID, "tensors[0]");
  CHECK_FAILS(dlf_plan_with_state(plan, 1, NAMES("bias"), TENSORS(three), &other), DLF_E_INVALID, "bias");

  dlf_plan_builder *builder;
  CHECK_OK(dlf_plan_builder_create("outer", &builder));
  CHECK_OK(dlf_plan_builder_input(builder, "x", DLF_FLOAT32, 1, DIMS(2), NULL));
  CHECK_OK(dlf_plan_builder_state(builder, "by", three));
  CHECK_FAILS(dlf_plan_builder_call(NULL, plan, 2, NAMES("x", "by"), 2, NAMES("a", "b")), DLF_E_INVALID, "builder");
  CHECK_FAILS(dlf_plan_builder_call(builder, NULL, 2, NAMES("x", "by"), 2, NAMES("a", "b")), DLF_E_INVALID, "plan");
  CHECK_FAILS(dlf_plan_builder_call(builder, plan, 1, NAMES("x"), 2, NAMES("a", "b")), DLF_E_INVALID, "");
  CHECK_FAILS(dlf_plan_builder_call(builder, plan, 2, NAMES("x", "by"), 3, NAMES("a", "b", "c")), DLF_E_INVALID, "");
  CHECK_FAILS(dlf_plan_builder_call(builder, plan, 2, NAMES("x", NULL), 2, NAMES("a", "b")), DLF_E_INVALID, "inputs[1]");
  // Those failures have left nothing behind.
  CHECK_OK(dlf_plan_builder_call(builder, plan, 2, NAMES("x", "by"), 2, NAMES("a", "b")));
  CHECK_OK(dlf_plan_builder_output(builder, "a", 0, -1, NULL, NULL));
  CHECK_OK(dlf_plan_builder_build(builder, &other));
  dlf_tensor *out;
  CHECK_OK(dlf_plan_run(other, 1, TENSORS(pair), 1, &out));
  CHECK_TEXT(shown(out), "[3 6]");
  dlf_plan_free(other);
  dlf_plan_builder_free(builder);
}

static void a_worker_keeps_a_share_of_what_it_holds_until_that_is_withdrawn(void) {
  static int releases;
  static float values[] = {5, 7};
  dlf_worker *worker;
  dlf_tensor *foreign = produce(on_cpu(values, DLF_FLOAT32, 1, DIMS(2)), &releases), *rows;
  dlf_pointer *held = STALE;
  const dlf_allowance allowance = {.plan = plan, .max_calls = DLF_NO_LIMIT}, no_plan = {.input = "x"};
  CHECK_OK(dlf_worker_start(alice, NULL, &worker));
  CHECK_FAILS(dlf_worker_hold(worker, foreign, 0, NULL, 0, NULL, &held), DLF_E_INVALID, "dlf_import");
  CHECK(!held);
  CHECK_OK(dlf_import(foreign, &rows));
  CHECK_FAILS(dlf_worker_hold(NULL, rows, 0, NULL, 0, NULL, &held), DLF_E_INVALID, "worker");
  CHECK_FAILS(dlf_worker_hold(worker, rows, 1, NULL, 0, NULL, &held), DLF_E_INVALID, "tags");
  CHECK_FAILS(dlf_worker_hold(worker, rows, 0, NULL, 1, NULL, &held), DLF_E_INVALID, "allowances");
  CHECK_FAILS(dlf_worker_hold(worker, rows, 0, NULL, 1, &no_plan, &held), DLF_E_INVALID, "plan");
  CHECK_OK(dlf_worker_hold(worker, rows, 0, NULL, 1, &allowance, &held));
  dlf_free(rows);
  CHECK_EQ(releases, 0);
  CHECK_TEXT(dlf_pointer_holder(held), dlf_worker_name(worker));
  CHECK(!dlf_pointer_holder(NULL) && !dlf_pointer_holder(pair_there));
  CHECK_FAILS(dlf_pointer_get_into(held, pair, 0), DLF_E_DENIED, "");
  CHECK_FAILS(dlf_pointer_delete(held), DLF_E_DENIED, "");
  CHECK_FAILS(dlf_worker_allow(worker, held, &(dlf_allowance){.plan = plan}), DLF_E_INVALID, "max_calls is 0");
  CHECK_FAILS(dlf_worker_allow(worker, held, NULL), DLF_E_INVALID, "allowance");
  CHECK_FAILS(dlf_worker_allow(worker, pair_there, &allowance), DLF_E_NOT_FOUND, "");
  CHECK_FAILS(dlf_worker_revoke(worker, held, NULL), DLF_E_INVALID, "plan");
  CHECK_FAILS(dlf_worker_withdraw(worker, NULL), DLF_E_INVALID, "held");
  CHECK_OK(dlf_worker_withdraw(worker, held));
  CHECK_EQ(releases, 1);
  CHECK_FAILS(dlf_worker_withdraw(worker, held), DLF_E_NOT_FOUND, "");
  dlf_pointer_free(held);
  dlf_worker_free(worker);
}

int main(void) {
  RUN(a_plan_and_a_tensor_are_sent);
  RUN(an_argument_is_its_first_field_that_is_set);
  RUN(a_call_with_bad_arguments_gives_no_outputs);
  RUN(a_whole_number_is_an_integer_unless_a_node_says_otherwise);
  RUN(computing_refuses_nulls_unknown_codes_and_bad_axes);
  RUN(slices_at_the_extremes_are_those_of_a_tensor);
  RUN(a_get_fills_any_producers_writable_tensor);
  RUN(a_run_gives_only_the_outputs_that_have_no_entry_in_into);
  RUN(a_run_checks_its_options_and_counts);
  RUN(a_run_that_is_timed_out_or_cancelled_gives_no_output);
  RUN(a_plans_contents_refuse_nulls_and_wrong_counts);
  RUN(a_worker_keeps_a_share_of_what_it_holds_until_that_is_withdrawn);
  dlf_pointer_free(plan_there);
  dlf_pointer_free(pair_there);
  dlf_location_close(alice);
  dlf_plan_free(plan);
  dlf_free(pair);
  dlf_free(three);
  return finish();
}
