// How long a call waits, and giving a wait up.
#ifndef DLFERRY_WAIT_HPP
#define DLFERRY_WAIT_HPP

#include <chrono>

#include "base.hpp"

namespace dlf {

/// Any `std::chrono` duration, rounded up to milliseconds. One that is not positive does not wait,
/// and nor does the default. One that is too long to count has no limit.
class Timeout {
 public:
  constexpr Timeout() noexcept = default;

  template <class Rep, class Period>
  constexpr Timeout(std::chrono::duration<Rep, Period> duration) noexcept {
    const double wanted = std::chrono::duration<double, std::milli>(duration).count();
    if (wanted > 1e15) {
      milliseconds_ = DLF_FOREVER;
    } else if (wanted > 0) {
      milliseconds_ = static_cast<std::int64_t>(wanted);
      if (static_cast<double>(milliseconds_) < wanted) milliseconds_++;
    }
  }

  /// As a C `timeout_ms`.
  constexpr std::int64_t milliseconds() const noexcept { return milliseconds_; }

 private:
  std::int64_t milliseconds_ = 0;
};

inline constexpr Timeout forever = (std::chrono::milliseconds::max)();  // windows.h defines max.

/// A flag that ends waits on stores and locations, and the long reading of a file, with
/// `DLF_E_CANCELLED`, as `dlf_cancel` describes. It cannot be reset, and must outlive its scopes.
class Cancel {
 public:
  /// While it lives, the flag covers the calls of the thread that made it.
  class Scope {
   public:
    explicit Scope(const Cancel &flag) noexcept : previous_(dlf_cancel_bind(flag.handle_.get())) {}
    explicit Scope(const Cancel &&) = delete;
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;
    ~Scope() { dlf_cancel_bind(previous_); }

   private:
    dlf_cancel *previous_;
  };

  Cancel() {
    dlf_cancel *flag = nullptr;
    check(dlf_cancel_create(&flag));
    handle_.reset(flag);
  }

  /// From any thread, or from a signal handler.
  void trigger() const noexcept { dlf_cancel_trigger(handle_.get()); }

 private:
  detail::Owned<dlf_cancel, dlf_cancel_free> handle_;
};

}  // namespace dlf

#endif
