// Scaled copies, joins and gathers in C++.
#include <cmath>
#include <dlferry.hpp>
#include <numeric>

#include "producer.h"

using dlf::Dims;
using dlf::Error;
using dlf::Scaling;
using dlf::Tensor;

#define CHECK_HOLDS(tensor, text) CHECK_TEXT((tensor).copy().reshape({-1}).to_string().c_str(), text)

template <class T>
static Tensor of(std::vector<T> values, Dims shape = {-1}) {
  return Tensor::wrap(std::move(values), shape);
}

static void a_flipped_crop_is_normalised_by_channel_and_comes_back() {
  Tensor frame = Tensor::empty<uint8_t>({6, 7, 3});
  auto bytes = frame.values<uint8_t>();
  std::iota(bytes.begin(), bytes.end(), 0);
  Tensor crop = frame.slice(0, 1, 5).slice(1, 2, 7).flip(-1).permute({2, 0, 1});
  Tensor planes = Tensor::empty<float>({3, 4, 5}), back = Tensor::empty<uint8_t>({4, 5, 3});
  planes.copy_from(crop, {of<float>({0.5, 0.25, 2}, {3, 1, 1}), of<int>({-1, -2, -4}, {3, 1, 1})});
  back.copy_from(planes.permute({1, 2, 0}), {of<double>({2, 4, 0.5}), of<float>({2, 8, 2}), true});
  const float scale[] = {0.5, 0.25, 2}, shift[] = {-1, -2, -4};
  for (int c = 0; c < 3; c++)
    for (int y = 0; y < 4; y++)
      for (int x = 0; x < 5; x++) {
        const uint8_t byte = frame.at<uint8_t>(1 + y, 2 + x, 2 - c);
        CHECK(planes.at<float>(c, y, x) == byte * scale[c] + shift[c]);
        CHECK_EQ(back.at<uint8_t>(y, x, c), byte);
      }
}

static void the_default_scaling_changes_no_value() {
  Tensor t = of<float>({-0.0f, 0, 2.5}), same = t.scaled({});
  CHECK(!same.same_storage(t) && memcmp(same.data(), t.data(), t.nbytes()) == 0);
  CHECK(!std::signbit(t.scaled({1, 0}).at<float>(0)));
}

static void a_tensor_is_scaled_into_a_new_one_or_in_place() {
  Tensor t = of<uint8_t>({1, 3, 200});
  CHECK(t.scaled({0.5}).dtype() == DLF_FLOAT32);
  CHECK_HOLDS(t.scaled({0.5}), "[0.5 1.5 100]");
  CHECK_HOLDS(t.scaled({1.5}, DLF_INT8), "[1 4 127]");
  t.copy_from(t, {1.5, -2, true});
  CHECK_HOLDS(t, "[0 2 255]");
}

static void a_scaling_keeps_its_factors_alive() {
  int releases = 0;
  float values[] = {2, 3};
  const int64_t shape[] = {2};
  Scaling copied;
  {
    Scaling first{Tensor::from_dlpack(produce(on_cpu(values, DLF_FLOAT32, 1, shape), &releases))};
    copied = first;
  }
  CHECK_EQ(releases, 0);
  CHECK_HOLDS(of<int>({10, 10}).scaled(copied), "[20 30]");
  copied.scale = 4;
  CHECK_EQ(releases, 1);
  CHECK_HOLDS(of<int>({10, 10}).scaled(copied), "[40 40]");
}

static void parts_come_from_a_list_or_a_container() {
  int releases = 0;
  int values[] = {4, 5, 6, 7};
  const int64_t shape[] = {2, 2};
  std::vector<Tensor> parts;
  parts.push_back(of<int>({0, 1, 2, 3}, shape));
  parts.push_back(Tensor::from_dlpack(produce(on_cpu(values, DLF_INT32, 2, shape), &releases)));
  Tensor stacked = dlf::stack(parts), joined = dlf::concat(parts);
  CHECK(stacked.shape() == Dims({2, 2, 2}) && stacked.dtype() == DLF_INT32);
  CHECK(joined.shape() == Dims({4, 2}) && joined.dtype() == DLF_INT32);
  CHECK_HOLDS(dlf::stack(parts, -1), "[0 4 1 5 2 6 3 7]");
  CHECK_HOLDS(dlf::stack({parts[0]}, 1, DLF_INT8, Scaling{50}), "[0 50 100 127]");
  CHECK_HOLDS(dlf::concat({parts[0], of<float>({8, 9}).unsqueeze(1)}, 1, DLF_INT8, Scaling{-1}),
              "[0 -1 -8 -2 -3 -9]");
  parts.clear();
  CHECK_EQ(releases, 1);
  CHECK_HOLDS(stacked, "[0 1 2 3 4 5 6 7]");
}

static void a_join_or_a_gather_fills_a_strided_destination() {
  Tensor a = of<int>({1, 2}), b = of<uint8_t>({3, 4}), all = Tensor::zeros<float>({8});
  Tensor square = all.as_strided({2, 2}, {4, 2});
  dlf::stack_into(square, {a, b}, 1, Scaling{2});
  CHECK_HOLDS(all, "[2 0 6 0 4 0 8 0]");
  dlf::concat_into(all.slice(0, 1, 8, 2), {a, b}, 0, Scaling{-1});
  CHECK_HOLDS(all, "[2 -1 6 -2 4 -3 8 -4]");
  dlf::gather_into(square, square, of<int8_t>({-1, 0}), Scaling{1, 1});
  CHECK_HOLDS(all, "[5 -1 9 -2 3 -3 7 -4]");
}

static void rows_are_gathered() {
  Tensor table = of<int16_t>({0, 1, 10, 11, 20, 21}, {3, 2});
  Tensor rows = dlf::gather(table, of<int8_t>({-1, 0}, {2, 1}));
  CHECK(rows.shape() == Dims({2, 1, 2}) && rows.dtype() == DLF_INT16);
  CHECK_HOLDS(rows, "[20 21 0 1]");
  Tensor halves = dlf::gather(table, of<uint16_t>({1}), DLF_FLOAT16, Scaling{0.5});
  CHECK(halves.dtype() == DLF_FLOAT16);
  CHECK_HOLDS(halves, "[5 5.5]");
}

static void a_failure_names_its_cause_and_writes_nothing() {
  Tensor two = of<int>({1, 2}), three = of<int>({1, 2, 3}), out = of<int>({9, 9, 9, 9}, {2, 2}), null;
  CHECK_THROWS(out.copy_from(two, {three}), Error, "scale");
  CHECK_THROWS(out.copy_from(two, {1, three}), Error, "shift");
  CHECK_THROWS(out.copy_from(two, {null}), Error, "null");
  CHECK_THROWS(out.copy_from(null, {2}), Error, "null");
  CHECK_THROWS(null.scaled({2}), Error, "null");
  CHECK_THROWS(dlf::stack_into(out, {two, three}), Error, "parts[1] has the shape [3]");
  CHECK_THROWS(dlf::stack_into(out, {two, null}), Error, "parts[1] is NULL");
  CHECK_THROWS(dlf::stack_into(out.read_only(), {two, two}), Error, "read-only");
  CHECK_THROWS(dlf::concat_into(out, std::vector<Tensor>()), Error, "no parts");
  CHECK_THROWS(dlf::concat({two, two.copy(DLF_INT8)}), Error, "give a dtype");
  CHECK_THROWS(dlf::gather_into(out, three, of<int>({0, 1, 2, -4}, {2, 2})), Error, "-4");
  CHECK_THROWS(dlf::gather(two, null), Error, "indices is NULL");
  CHECK_HOLDS(out, "[9 9 9 9]");
}

static void axes_are_added_and_dropped_without_a_copy() {
  Tensor t = of<int>({1, 2, 3}, {1, 3, 1});
  CHECK(t.squeeze().shape() == Dims({3}) && t.squeeze(0).shape() == Dims({3, 1}));
  CHECK(t.unsqueeze(-1).shape() == Dims({1, 3, 1, 1}));
  CHECK(t.squeeze().unsqueeze(0).flip(1).same_storage(t));
  CHECK_THROWS(t.squeeze(1), Error, "axis 1 has the extent 3");
  CHECK_THROWS(t.unsqueeze(4), Error, "axis 4");
}

int main() {
  RUN(a_flipped_crop_is_normalised_by_channel_and_comes_back);
  RUN(the_default_scaling_changes_no_value);
  RUN(a_tensor_is_scaled_into_a_new_one_or_in_place);
  RUN(a_scaling_keeps_its_factors_alive);
  RUN(parts_come_from_a_list_or_a_container);
  RUN(a_join_or_a_gather_fills_a_strided_destination);
  RUN(rows_are_gathered);
  RUN(a_failure_names_its_cause_and_writes_nothing);
  RUN(axes_are_added_and_dropped_without_a_copy);
  return finish();
}
