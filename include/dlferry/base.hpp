// What every part of the C++ interface uses: errors, owned handles, and argument types.
#ifndef DLFERRY_BASE_HPP
#define DLFERRY_BASE_HPP

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "../dlferry.h"

namespace dlf {

/// A failure, with the library's message.
class Error : public std::runtime_error {
 public:
  Error(dlf_status status, const std::string &message) : runtime_error(message), status_(status) {}

  /// A `DLF_E_*` value.
  dlf_status status() const noexcept { return status_; }

 private:
  dlf_status status_;
};

/// Throws if a call to the C interface failed.
inline void check(dlf_status status) {
  if (status != DLF_OK) throw Error(status, dlf_last_error());
}

/// The loaded library's version, such as "1.2.3".
inline std::string_view version() noexcept { return dlf_version(); }

namespace detail {

template <auto Free>
struct Deleter {
  template <class T>
  void operator()(T *handle) const noexcept {
    Free(handle);
  }
};

template <class T, auto Free>
using Owned = std::unique_ptr<T, Deleter<Free>>;

/// An object that owns one C handle. `Self` derives from it.
template <class Self, class Handle, auto Free>
class Object {
 public:
  /// Calls a C function whose last parameter is a new handle, and owns the result.
  template <class Function, class... Arguments>
  static Self from_call(Function function, Arguments... arguments) {
    Handle *handle = nullptr;
    check(function(arguments..., &handle));
    Self result;
    result.handle_.reset(handle);
    return result;
  }

  /// The handle, borrowed.
  Handle *handle() const noexcept { return handle_.get(); }
  /// Gives the handle to the caller, and leaves this object null.
  [[nodiscard]] Handle *release() noexcept { return handle_.release(); }
  explicit operator bool() const noexcept { return handle_ != nullptr; }

 protected:
  Handle *live() const {
    if (!handle_) throw Error(DLF_E_INVALID, "the object is null: it was closed, moved from or never set");
    return handle_.get();
  }

 private:
  Owned<Handle, Free> handle_;
};

template <class Container>
using ElementOf = std::remove_pointer_t<decltype(std::declval<Container &>().data())>;

}  // namespace detail

/// Borrowed consecutive values, as C++20's `std::span`.
template <class T>
class Span {
 public:
  using value_type = std::remove_const_t<T>;

  constexpr Span() noexcept = default;
  constexpr Span(T *data, std::size_t size) noexcept : data_(data), size_(size) {}

  /// For arguments only: the list lasts until the end of the statement.
  constexpr Span(std::initializer_list<value_type> values) noexcept
      : Span(values.begin(), values.size()) {}

  template <std::size_t N>
  constexpr Span(T (&values)[N]) noexcept : Span(values, N) {}

  /// From anything with `data()` and `size()`.
  template <class Container,
            class = std::enable_if_t<
                std::is_convertible_v<detail::ElementOf<Container> (*)[], T (*)[]>>>
  constexpr Span(Container &&values) noexcept : Span(values.data(), values.size()) {}

  constexpr T *data() const noexcept { return data_; }
  constexpr std::size_t size() const noexcept { return size_; }
  constexpr bool empty() const noexcept { return size_ == 0; }
  constexpr T *begin() const noexcept { return data_; }
  constexpr T *end() const noexcept { return data_ + size_; }
  constexpr T &operator[](std::size_t index) const noexcept { return data_[index]; }

  friend constexpr bool operator==(Span a, Span b) {
    if (a.size() != b.size()) return false;
    for (std::size_t i = 0; i < a.size(); i++)
      if (a[i] != b[i]) return false;
    return true;
  }
  friend constexpr bool operator!=(Span a, Span b) { return !(a == b); }

 private:
  T *data_ = nullptr;
  std::size_t size_ = 0;
};

/// A shape or its strides: `{3, 2}`, a vector, an array, or another tensor's.
using Dims = Span<const std::int64_t>;

/// A name or a path as an argument: any string, or a `std::filesystem::path`. One that holds a NUL
/// is refused, since C would take only its first part.
class Text {
 public:
  Text(std::string text) : text_(std::move(text)) {
    if (auto at = text_.find('\0'); at != std::string::npos)
      throw Error(DLF_E_INVALID, "a string has a NUL at byte " + std::to_string(at));
  }
  Text(std::string_view text) : Text(std::string(text)) {}
  Text(const char *text)
      : text_(text ? text : throw Error(DLF_E_INVALID, "a string is NULL")) {}
  template <class Path, class = decltype(std::declval<const Path &>().native())>
  Text(const Path &path) : Text(narrow(path)) {}

  const char *c_str() const noexcept { return text_.c_str(); }

 private:
  // A path on Windows is UTF-16, and its `string()` is in a code page that lacks most characters.
  template <class Path>
  static std::string narrow(const Path &path) {
    if constexpr (std::is_convertible_v<decltype(path.native()), std::string>) {
      return path.native();
    } else {
      const auto text = path.u8string();
      return std::string(text.begin(), text.end());
    }
  }

  std::string text_;
};

/// An argument in a list, such as `{a, b.transpose(0, 1)}`. Unlike `std::reference_wrapper`, it takes
/// a temporary, which lasts until the end of the statement.
template <class T>
class Borrowed {
 public:
  Borrowed(const T &value) noexcept : value_(&value) {}
  const T &get() const noexcept { return *value_; }

 private:
  const T *value_;
};

namespace detail {

/// The C strings of a list, which must outlive them.
inline std::vector<const char *> c_strings(const std::vector<std::string> &texts) {
  std::vector<const char *> result;
  for (const std::string &text : texts) {
    (void)Text(text);
    result.push_back(text.c_str());
  }
  return result;
}

// A length that does not fit stays too long, so that the library refuses it.
inline std::int32_t rank(std::size_t size) noexcept {
  return size > INT32_MAX ? INT32_MAX : static_cast<std::int32_t>(size);
}

}  // namespace detail
}  // namespace dlf

#endif
