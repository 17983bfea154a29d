// Plain arguments, computing with pointers, held tensors and composed plans from C++, in this process.
#include <cmath>
#include <dlferry.hpp>

#include "check.h"

using namespace dlf;
using namespace std::chrono_literals;

#define CHECK_PRINTS(tensor, text) CHECK_TEXT((tensor).to_string().c_str(), text)
#define CHECK_GIVES(pointer, type, text)                \
  do {                                                  \
    const Tensor got = (pointer).get();                 \
    CHECK_PRINTS(got.copy().reshape({-1}), text);       \
    CHECK_TEXT(dtype_name(got.dtype()).c_str(), type);  \
  } while (false)
#define CHECK_STATUS(expression, expected) CHECK_EQ(status_of([&] { (void)(expression); }), expected)

template <class Call>
static dlf_status status_of(Call call) {
  try {
    return call(), DLF_OK;
  } catch (const Error &error) {
    return error.status();
  }
}

template <class T = float>
static Tensor of(std::initializer_list<std::common_type_t<T>> values, Dims shape = {-1}) {
  return Tensor::wrap(std::vector<T>(values), shape);
}

// y = x * w.scale + w.shift
static Plan affine(dlf_dtype dtype = DLF_FLOAT32) {
  return PlanBuilder("affine")
      .input("x", dtype, {-1})
      .input("w.scale", dtype, {})
      .input("w.shift", dtype, {})
      .op("Mul", {"x", "w.scale"}, {"scaled"})
      .op("Add", {"scaled", "w.shift"}, {"y"})
      .output("y", dtype, {-1})
      .build();
}

static Plan sum_and_difference() {
  return PlanBuilder("both")
      .input("x", DLF_FLOAT32, {2})
      .state("bias", of({1, 2}))
      .op("Add", {"x", "bias"}, {"sum"})
      .op("Sub", {"x", "bias"}, {"difference"})
      .output("sum", DLF_FLOAT32, {2})
      .output("difference", DLF_FLOAT32, {2})
      .build();
}

template <class A, class B, class = void>
constexpr bool adds = false;
template <class A, class B>
constexpr bool adds<A, B, std::void_t<decltype(std::declval<A>() + std::declval<B>())>> = true;
static_assert(adds<Pointer, Tensor> && adds<double, Pointer &>);
static_assert(!adds<Tensor, Tensor> && !adds<Tensor, int> && !adds<Pointer, const char *> && !adds<Pointer, Tree>);
static_assert(std::is_same_v<decltype(pow(2.0, 3)), double>);
// Otherwise `{"rate", 0.1}`, with a pair of braces too few, would be two arguments.
static_assert(!std::is_convertible_v<const char *, Argument>);

static void operators_take_pointers_tensors_and_numbers_on_either_side() {
  Location alice("operators");
  const Pointer x = alice.send(of({1, 2, 4}));
  const Tensor t = of({8, 8, 2});
  CHECK_GIVES(x + x * x, "float32", "[2 6 20]");
  CHECK_GIVES(x - t, "float32", "[-7 -6 2]");
  CHECK_GIVES(t / x, "float32", "[8 4 0.5]");
  CHECK_GIVES(10 - x / 2.f, "float32", "[9.5 9 8]");
  CHECK_GIVES(-x, "float32", "[-1 -2 -4]");
  CHECK_GIVES(pow(x, 2) + pow(2, x), "float32", "[3 8 32]");
  CHECK(std::signbit((-alice.send(of({0}))).get().at<float>(0)));
  const Tensor square = of({1, 2, 3, 4}, {2, 2});
  CHECK_GIVES(matmul(square, alice.send(of({1, 10}))), "float32", "[21 43]");
  CHECK_GIVES(matmul(alice.send(of({1, 10})), square), "float32", "[31 42]");
}

static void operands_that_do_not_fit_are_refused() {
  Location alice("misfits"), bob("other misfits");
  const Pointer x = alice.send(of({1, 2, 4}));
  CHECK_THROWS(x + Pointer(), Error, "null");
  CHECK_THROWS(Tensor() * x, Error, "null");
  CHECK_THROWS(x + of<double>({1}), Error, "float64");
  CHECK_THROWS(x + bob.send(of({1})), Error, "other misfits");
  CHECK_THROWS(-alice.send(of<std::uint8_t>({1})), Error, "uint8");
  const Pointer pending = x + of({1, 2});
  CHECK_STATUS(pending.get(), DLF_E_REMOTE);
}

static void a_whole_float_is_a_float_and_a_wide_integer_is_exact() {
  Location alice("numbers");
  const Pointer small = alice.send(of<std::int32_t>({1, 3}));
  CHECK_GIVES(small * 2, "int32", "[2 6]");
  CHECK_GIVES(small * 2.0, "float64", "[2 6]");
  CHECK_GIVES(small / 2, "float64", "[0.5 1.5]");
  CHECK_THROWS(small + (std::int64_t{1} << 40), Error, "int32");
  const Pointer one = alice.send(of<std::int64_t>({1}));
  CHECK_EQ((one + (INT64_MAX - 2)).get().at<std::int64_t>(0), INT64_MAX - 1);
  const Plan same = PlanBuilder("same").input("x", DLF_UINT64, {}).op("Identity", {"x"}, {"y"}).output("y").build();
  CHECK(alice.call(same, {UINT64_MAX - 1})[0].get().at<std::uint64_t>() == UINT64_MAX - 1);
  CHECK_EQ(alice.call(affine(DLF_INT64), {one, INT64_MIN + 1, 2})[0].get().at<std::int64_t>(0), INT64_MIN + 3);
}

static void reductions_go_along_some_axes_all_or_none() {
  Location alice("reductions");
  const Pointer x = alice.send(of<std::int32_t>({1, 2, 3, 4, 5, 6}, {2, 3}));
  CHECK_GIVES(x.sum(), "int64", "[21]");
  CHECK_GIVES(x.sum(0), "int64", "[5 7 9]");
  CHECK_GIVES(x.mean({-1}), "float64", "[2 5]");
  CHECK_GIVES((x.max)({0, 1}), "int32", "[6]");
  CHECK_GIVES((x.min)(std::vector<std::int32_t>{1}), "int32", "[1 4]");
  CHECK_GIVES(x.sum(std::vector<std::int32_t>()), "int64", "[1 2 3 4 5 6]");
  CHECK(x.sum().get().ndim() == 0 && (x.sum({}, true).get().shape() == Dims{1, 1}));
  CHECK((x.mean(1, true).get().shape() == Dims{2, 1}));
  CHECK_THROWS(x.sum(2), Error, "2");
}

static void a_pointer_is_sliced_cast_and_got_into_a_view() {
  Location alice("views");
  const Pointer x = alice.send(of({1, 2, 3, 4, 5, 6.5}, {2, 3}));
  CHECK_GIVES(x.slice(1, 1, INT64_MAX), "float32", "[2 3 5 6.5]");
  CHECK_GIVES(x.slice(-1, INT64_MAX, INT64_MIN, -2), "float32", "[3 1 6.5 4]");
  CHECK_GIVES(x.transpose(0, 1).cast(DLF_INT16), "int16", "[1 4 2 5 3 6]");
  const Tensor out = Tensor::zeros<double>({3});
  x.select(0, -1).get_into(out.flip(0));
  CHECK_PRINTS(out, "[6.5 5 4]");
  CHECK_STATUS(x.get_into(out), DLF_E_INVALID);
}

static void a_call_takes_mixed_arguments_in_order_or_by_name() {
  Location alice("arguments");
  const Pointer plan = alice.send(affine()), x = alice.send(of({1, 2}));
  CHECK_GIVES(plan.call_with({x, 2, 0.5})[0], "float32", "[2.5 4.5]");
  CHECK_PRINTS(plan.run({of({1, 2}), {"w.shift", 0}, {"w.scale", x.sum()}})[0], "[3 6]");
  const Tree weights = Tree::dict({{"shift", of({1}, {})}, {"scale", 10}});
  CHECK_PRINTS(plan.run({x, weights}, 1min)[0], "[11 21]");
  CHECK_PRINTS(alice.call(affine(), {{"w", weights}, {"x", x}})[0].get(), "[11 21]");
  CHECK_PRINTS(alice.call(sum_and_difference(), {{"x", x}})[0].get(), "[2 4]");
  CHECK_THROWS(plan.call_with({x, 1, {"nonesuch", 1}}), Error, "nonesuch");
  CHECK_THROWS(plan.call_with({x, 1, Pointer()}), Error, "null");
  CHECK_STATUS(plan.call_with({}), DLF_E_INVALID);
  CHECK_STATUS(x.run({}), DLF_E_INVALID);
  CHECK_STATUS(alice.call(Plan(), {}), DLF_E_INVALID);
}

static void arguments_in_a_container_keep_their_values() {
  Location alice("containers");
  std::vector<Argument> arguments;
  arguments.push_back(alice.send(of({1, 2})));
  arguments.push_back({"w", Tree::dict({{"scale", of({3}, {})}})});
  arguments.push_back({std::string("w.shift"), of({1}, {})});
  const auto copy = std::exchange(arguments, {});
  CHECK_PRINTS(alice.send(affine()).run(copy)[0], "[4 7]");
  const Pointer both = alice.send(sum_and_difference());
  CHECK_PRINTS(both.run(alice.call(affine(), copy))[1], "[3 5]");
}

static void a_held_tensor_takes_only_the_plans_that_are_allowed() {
  Location clinic("clinic");
  Worker worker = clinic.serve();
  const Plan first = affine(), second = sum_and_difference();
  const Pointer held = worker.hold(of({1, 2}), {"patients"}, {first});
  const Pointer rows = std::move(clinic.search({"patients"}).at(0));
  CHECK(rows.holder() == worker.name() && !clinic.send(of({1})).holder());
  CHECK_PRINTS(clinic.call(first, {rows, 2, 1})[0].get(), "[3 5]");
  CHECK_STATUS(rows.get(), DLF_E_DENIED);
  CHECK_STATUS((rows + 0).get(), DLF_E_DENIED);
  CHECK_STATUS(clinic.call(second, {rows})[0].get(), DLF_E_DENIED);
  worker.allow(held, {second, "x", 1});
  CHECK_PRINTS(clinic.call(second, {rows})[0].get(), "[2 4]");
  CHECK_STATUS(clinic.call(second, {rows})[0].get(), DLF_E_DENIED);
  CHECK_THROWS(worker.allow(held, {second, "nonesuch"}), Error, "nonesuch");
  worker.revoke(held, first);
  CHECK_STATUS(clinic.call(first, {rows, 2, 1})[0].get(), DLF_E_DENIED);
  worker.withdraw(held);
  CHECK(clinic.search({"patients"}).empty());
}

static void a_plan_is_reviewed_given_other_state_and_taken_into_another() {
  const Plan plan = sum_and_difference(), other = plan.with_state({{"bias", of<double>({10, 20})}});
  CHECK(plan.sha256().size() == 64 && plan.sha256() == sum_and_difference().sha256() && plan.sha256() != other.sha256());
  CHECK(plan.listing().find(plan.sha256()) != std::string::npos && plan.listing().find("Sub") != std::string::npos);
  CHECK_PRINTS(sum_and_difference().state()["bias"], "[1 2]");
  CHECK(other.state()["bias"].dtype() == DLF_FLOAT32 && other.state()["bias"].is_read_only());
  CHECK_THROWS(plan.with_state({{"nonesuch", of({1, 2})}}), Error, "nonesuch");
  const Plan chained = PlanBuilder("chained")
                           .input("x", DLF_FLOAT32, {2})
                           .call(plan, {"x"}, {"up", ""})
                           .call(other, {"up"}, {"", "down"})
                           .output("down")
                           .build();
  CHECK_PRINTS(chained.run({of({0, 0})})[0], "[-9 -18]");
}

static void a_run_fills_the_tensors_that_it_is_given() {
  const Plan plan = sum_and_difference();
  CHECK_PRINTS(plan.run_with({of({5, 5})}, {1min, 1})[1], "[4 3]");
  const Tensor out = Tensor::zeros<double>({2});
  const auto rest = plan.run_into({out.flip(0), Tensor()}, {of({5, 5})});
  CHECK_PRINTS(out, "[7 6]");
  CHECK(!rest.at(0));
  CHECK_PRINTS(rest.at(1), "[4 3]");
  CHECK_THROWS(plan.run_into({out}, {of({5, 5})}), Error, "1 tensors for 2 outputs");
}

static void a_timeout_and_a_flag_end_a_long_run() {
  PlanBuilder builder("long");
  builder.input("0", DLF_FLOAT32, {-1});
  for (int i = 0; i < 200; i++) builder.op("Sin", {std::to_string(i)}, {std::to_string(i + 1)});
  const Plan plan = builder.output("200").build();
  const Tensor x = Tensor::zeros<float>({1 << 22});
  CHECK_STATUS(plan.run_with({x}, {1ms}), DLF_E_TIMEOUT);
  Location alice("long");
  CHECK_STATUS(alice.send(plan).run({x}, 1ms), DLF_E_TIMEOUT);
  Cancel cancel;
  cancel.trigger();
  CHECK_STATUS((Cancel::Scope(cancel), plan.run_with({x})), DLF_E_CANCELLED);
  CHECK_PRINTS(plan.run_with({of({0})})[0], "[0]");
}

int main() {
  RUN(operators_take_pointers_tensors_and_numbers_on_either_side);
  RUN(operands_that_do_not_fit_are_refused);
  RUN(a_whole_float_is_a_float_and_a_wide_integer_is_exact);
  RUN(reductions_go_along_some_axes_all_or_none);
  RUN(a_pointer_is_sliced_cast_and_got_into_a_view);
  RUN(a_call_takes_mixed_arguments_in_order_or_by_name);
  RUN(arguments_in_a_container_keep_their_values);
  RUN(a_held_tensor_takes_only_the_plans_that_are_allowed);
  RUN(a_plan_is_reviewed_given_other_state_and_taken_into_another);
  RUN(a_run_fills_the_tensors_that_it_is_given);
  RUN(a_timeout_and_a_flag_end_a_long_run);
  return finish();
}
