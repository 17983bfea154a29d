// The cost of a handle beside tvm-ffi's and ATen's, each with its free, and the cost of mapping.
// All the cases take turns, and each keeps its best round, so that noise falls on them alike.
#include <ATen/ops/empty.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <tvm/ffi/container/tensor.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <list>
#include <optional>

#include "../examples/libtorch/bridge.hpp"

namespace {

struct Case {
  std::function<double()> round;
  double best = 1e18;
};

std::list<Case> cases;

// The best time of `body` in nanoseconds, once `run` has returned.
template <class Body>
const double &timed(Body body, int calls = 10000) {
  auto round = [=] {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; i++) body();
    const std::chrono::duration<double, std::nano> spent = std::chrono::steady_clock::now() - start;
    return spent.count() / calls;
  };
  return cases.emplace_back(Case{round}).best;
}

void run() {
  for (int round = 0; round < 200; round++)
    for (Case &each : cases) each.best = std::min(each.best, each.round());
}

// Stops the compiler from removing an allocation that it can see through.
template <class T>
T *escape(T *pointer) {
  asm volatile("" : "+r"(pointer) : : "memory");
  return pointer;
}

void consume(DLManagedTensorVersioned *handle) {
  handle = escape(handle);
  handle->deleter(handle);
}

template <class Function, class... Arguments>
void make_and_free(Function function, Arguments... arguments) {
  dlf_tensor *made;
  dlf::check(function(arguments..., &made));
  consume(made);
}

float values[6];
int64_t shape[] = {3, 2}, strides[] = {2, 1};
DLManagedTensorVersioned foreign = {
    {1, 3},
    nullptr,
    [](DLManagedTensorVersioned *) {},
    0,
    {values, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, strides, 0}};

constexpr int batch = 100;

// With many alive at once, no allocator's cache can hand the same block back each time.
template <class Import>
const double &timed_batch(Import take) {
  const auto take_many = [=] {
    std::optional<decltype(take(&foreign))> alive[batch];
    for (auto &each : alive) each.emplace(take(escape(&foreign)));
    escape(alive);
  };
  return timed(take_many, 100);
}

// A file of holes, which takes no room.
struct SparseFile {
  explicit SparseFile(int64_t bytes) : size(bytes) {
    const char *folder = getenv("TMPDIR");
    path = std::string(folder ? folder : "/tmp") + "/dlferry-bench-XXXXXX";
    const int file = mkstemp(path.data());
    if (file < 0 || ftruncate(file, size) != 0) throw std::runtime_error("cannot create " + path);
    close(file);
  }
  ~SparseFile() { unlink(path.c_str()); }

  void map(uint32_t mode) const {
    make_and_free(dlf_map, path.c_str(), mode, 0, DLF_UINT8, 1, &size);
  }

  // What the kernel alone charges for the same.
  void map_directly() const {
    const int file = open(path.c_str(), O_RDONLY);
    void *start = mmap(nullptr, size, PROT_READ, MAP_SHARED, file, 0);
    if (start == MAP_FAILED) throw std::runtime_error("cannot map " + path);
    close(file);
    munmap(start, size);
  }

  std::string path;
  int64_t size;
};

void report(const char *name, double ours, double tvm, double aten, double peer, double target) {
  std::printf("%-10s %8.1f ", name, ours);
  tvm > 0 ? std::printf("%8.1f", tvm) : std::printf("%8s", "-");
  std::printf(" %8.1f %7.2f %7.2f  %s\n", aten, ours / peer, target,
              ours / peer <= target ? "met" : "MISSED");
}

}  // namespace

int main() {
  const auto ours = dlf::Tensor::from_dlpack(&foreign);
  const auto tvm = tvm::ffi::Tensor::FromDLPackVersioned(&foreign);
  const auto aten = at::fromDLPackVersioned(&foreign, {});
  const SparseFile small(1'000'000), large(100'000'000'000);

  auto &export_ours = timed([&] { make_and_free(dlf_share, ours.get()); });
  auto &export_tvm = timed([&] { consume(tvm.ToDLPackVersioned()); });
  auto &export_aten = timed([&] { consume(at::toDLPackVersioned(aten)); });
  auto &import_ours = timed([] { make_and_free(dlf_import, escape(&foreign)); });
  auto &import_tvm = timed([] {
    escape(tvm::ffi::Tensor::FromDLPackVersioned(escape(&foreign)).GetDLTensorPtr());
  });
  auto &import_aten = timed([] { at::fromDLPackVersioned(escape(&foreign), {}); });
  auto &batch_ours = timed_batch([](auto *t) { return dlf::Tensor::from_dlpack(t); });
  auto &batch_tvm = timed_batch([](auto *t) { return tvm::ffi::Tensor::FromDLPackVersioned(t); });
  auto &batch_aten = timed_batch([](auto *t) { return at::fromDLPackVersioned(t, {}); });
  auto &select_ours = timed([&] { make_and_free(dlf_select, ours.get(), 0, 1); });
  auto &select_aten = timed([&] { aten.select(0, 1); });
  auto &empty_ours = timed([] { make_and_free(dlf_empty, DLF_FLOAT32, 2, shape); });
  auto &empty_aten = timed([] { at::empty({3, 2}, at::kFloat); });
  auto &malloc_only = timed([] { std::free(escape(std::malloc(128))); });
  auto &read_small = timed([&] { small.map(DLF_MAP_READ); }, 50);
  auto &read_large = timed([&] { large.map(DLF_MAP_READ); }, 50);
  auto &private_small = timed([&] { small.map(DLF_MAP_PRIVATE); }, 50);
  auto &private_large = timed([&] { large.map(DLF_MAP_PRIVATE); }, 50);
  auto &kernel_small = timed([&] { small.map_directly(); }, 50);
  auto &kernel_large = timed([&] { large.map_directly(); }, 50);
  run();

  std::printf("A 3x2 float32 tensor, in ns with the free. The ratio is to the faster peer.\n");
  std::printf("%-10s %8s %8s %8s %7s %7s\n", "", "dlferry", "tvm-ffi", "ATen", "ratio", "target");
  report("export", export_ours, export_tvm, export_aten, std::min(export_tvm, export_aten), 1.25);
  report("import", import_ours, import_tvm, import_aten, std::min(import_tvm, import_aten), 1.25);
  report("select", select_ours, 0, select_aten, select_aten, 1.0 / 3);
  report("allocate", empty_ours, 0, empty_aten, empty_aten, 1.0 / 3);
  std::printf("%-10s %8.1f %8.1f %8.1f %7.2f\n", "100 alive", batch_ours / batch, batch_tvm / batch,
              batch_aten / batch, batch_ours / std::min(batch_tvm, batch_aten));
  std::printf("%-10s %8.1f\n\nMapping a file, in ns with the free.\n", "malloc", malloc_only);
  std::printf("%-10s %8s %8s %7s\n", "", "1 MB", "100 GB", "ratio");
  const auto row = [](const char *name, double one, double other) {
    std::printf("%-10s %8.0f %8.0f %7.2f\n", name, one, other, other / one);
  };
  row("read-only", read_small, read_large);
  row("private", private_small, private_large);
  row("bare mmap", kernel_small, kernel_large);
}
