// Store memory as a TensorFlow buffer that no kernel will choose to write into.
//
// A kernel reuses an input for its output, and a variable is updated in place, when the buffer
// owns its memory and both it and its root have one reference. Ours says that it owns nothing. But
// a slice of it is TensorFlow's own buffer, which says otherwise and refers only to the root. So
// we keep a second reference to the root for as long as any slice has one.
#ifndef DLFERRY_TENSORFLOW_BUFFER_H
#define DLFERRY_TENSORFLOW_BUFFER_H

#include <algorithm>
#include <chrono>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "dlferry.h"
#include "tensorflow/core/framework/allocation_description.pb.h"
#include "tensorflow/core/framework/tensor.h"
#include "tensorflow/core/platform/env.h"

namespace dlferry_ops {

namespace tf = tensorflow;

template <auto Free>
struct Deleter {
  template <class T>
  void operator()(T *handle) const noexcept {
    Free(handle);
  }
};

template <class T, auto Free>
using Owned = std::unique_ptr<T, Deleter<Free>>;
using Handle = Owned<dlf_tensor, dlf_free>;

// Holds the handle, and with it the pin.
class Root final : public tf::TensorBuffer {
 public:
  explicit Root(Handle handle) : TensorBuffer(dlf_data(handle.get())), handle_(std::move(handle)) {}

  size_t size() const override { return dlf_nbytes(handle_.get()); }
  TensorBuffer *root_buffer() override { return this; }
  bool OwnsMemory() const override { return false; }
  void FillAllocationDescription(tf::AllocationDescription *description) const override {
    description->set_requested_bytes(static_cast<int64_t>(size()));
    description->set_allocator_name("dlferry");
  }

 private:
  Handle handle_;
};

// Lets go of the roots that slices outlived us on. Nothing announces a slice's end, so a thread
// looks, and it runs only while there are such roots.
class Reaper {
 public:
  static void adopt(Root *root) {
    // Never destroyed, because TensorFlow frees tensors while the process exits.
    static auto *const reaper = new Reaper;
    std::lock_guard lock(reaper->mutex_);
    reaper->roots_.push_back(root);
    if (!std::exchange(reaper->running_, true)) tf::Env::Default()->SchedClosure([] { reaper->run(); });
  }

 private:
  using Clock = std::chrono::steady_clock;

  void run() {
    std::vector<Root *> watched;
    for (Clock::duration pause{};;) {
      std::this_thread::sleep_for(std::chrono::milliseconds(2) + pause);
      const auto start = Clock::now();
      auto release = [](Root *root) { return root->RefCountIsOne() && root->Unref(); };
      watched.erase(std::remove_if(watched.begin(), watched.end(), release), watched.end());
      // However many there are, looking takes about 1% of a core.
      pause = std::min<Clock::duration>(100 * (Clock::now() - start), std::chrono::seconds(1));

      std::lock_guard lock(mutex_);
      watched.insert(watched.end(), roots_.begin(), roots_.end());
      roots_.clear();
      running_ = !watched.empty();
      if (!running_) return;
    }
  }

  std::mutex mutex_;
  std::vector<Root *> roots_;
  bool running_ = false;
};

// What a whole tensor refers to.
class Buffer final : public tf::TensorBuffer {
 public:
  explicit Buffer(Handle handle)
      : TensorBuffer(dlf_data(handle.get())), root_(new Root(std::move(handle))) {}

  ~Buffer() override {
    if (root_->RefCountIsOne()) {
      root_->Unref();
    } else {
      Reaper::adopt(root_);
    }
  }

  size_t size() const override { return root_->size(); }
  TensorBuffer *root_buffer() override { return root_; }
  bool OwnsMemory() const override { return false; }
  void FillAllocationDescription(tf::AllocationDescription *description) const override {
    root_->FillAllocationDescription(description);
  }

 private:
  Root *root_;
};

}  // namespace dlferry_ops

#endif
