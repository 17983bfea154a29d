// Passes tensors to libtorch and back, and fails if anything that it shows is untrue.
#include <iostream>

#include "bridge.hpp"

static void show(const char *claim, bool holds) {
  if (!holds) throw std::logic_error(std::string("untrue: ") + claim);
  std::cout << claim << '\n';
}

template <class Action>
static bool refused(Action action) {
  try {
    action();
    return false;
  } catch (const dlf::Error &error) {
    std::cout << "  (" << error.what() << ")\n";
  } catch (const c10::Error &error) {
    std::cout << "  (" << error.what_without_backtrace() << ")\n";
  }
  return true;
}

static void there_and_back() {
  auto ours = dlf::Tensor::wrap(std::vector<float>{1, 2, 3, 4, 5, 6}, {3, 2});
  at::Tensor theirs = to_torch(ours);
  show("libtorch sees the vector's own memory", theirs.data_ptr() == ours.data());
  theirs.mul_(10);
  show("its writes are seen here", ours.at<float>(2, 1) == 60);

  at::Tensor product = theirs.t().matmul(theirs);
  dlf::Tensor column = from_torch(product.select(1, 1));
  show("its views come back in place", column.data() == product.data_ptr<float>() + 1);
  product.reset();
  show("and stay alive", column.at<float>(0) == 4400 && column.at<float>(1) == 5600);
  std::cout << ours << '\n' << column << '\n';
}

static void another_storage() {
  auto memory = std::make_shared<float>(7);
  at::Tensor theirs = to_torch(dlf::Tensor::wrap(memory.get(), 1, {1}, std::shared_ptr(memory)));
  dlf::Tensor view = from_torch(theirs);
  theirs.set_();
  show("a view outlives its tensor's set_()", memory.use_count() == 2 && view.at<float>(0) == 7);
}

static void what_libtorch_cannot_take() {
  static const float constants[] = {1, 2, 3};
  auto read_only = dlf::Tensor::wrap(constants, 3, {3}, nullptr);
  show("a read-only tensor is copied", to_torch(read_only).add_(1)[0].item<float>() == 2);

  auto reversed = read_only.copy().flip(0);
  show("so is a reversed one", to_torch(reversed)[0].item<float>() == 3);
  show("unless copies are forbidden", refused([&] { to_torch(reversed, dlf::Need::NoCopy); }));

  auto odd = dlf::Tensor::zeros<uint8_t>({33}).slice(0, 1, 33).bitcast(DLF_COMPLEX128);
  show("unaligned elements are copied", to_torch(odd).add_(1).data_ptr() != odd.data());
  show("an empty tensor passes", to_torch(dlf::Tensor::zeros<float>({0, 3})).size(1) == 3);

  auto memory = std::make_shared<uint8_t>();
  auto exotic = dlf::Tensor::wrap(memory.get(), 1, {1}, std::shared_ptr(memory));
  show("a dtype that it lacks throws", refused([&] { to_torch(exotic.bitcast(DLF_FLOAT8_E3M4)); }));
  exotic = {};
  show("and leaks nothing", memory.use_count() == 1);
}

static void what_dlpack_cannot_say() {
  at::Tensor complex = to_torch(dlf::Tensor::zeros<std::complex<float>>({2}));
  at::Tensor leaf = to_torch(dlf::Tensor::zeros<float>({2})).requires_grad_();
  show("a lazy conjugate is refused", refused([&] { from_torch(complex.conj()); }));
  show("so is a lazy negation", refused([&] { from_torch(complex._neg_view()); }));
  show("and a tensor that requires grad", refused([&] { from_torch(leaf); }));
}

int main() try {
  there_and_back();
  another_storage();
  what_libtorch_cannot_take();
  what_dlpack_cannot_say();
} catch (const std::exception &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
