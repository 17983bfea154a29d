// Copies that join tensors, or choose the rows of one.
#ifndef DLFERRY_JOIN_HPP
#define DLFERRY_JOIN_HPP

#include <optional>

#include "tensor.hpp"

namespace dlf {
namespace detail {

template <class Parts>
std::vector<const dlf_tensor *> handles_of_parts(const Parts &parts) {
  static_assert(std::is_lvalue_reference_v<decltype(*std::begin(parts))>,
                "the parts must outlive the call: keep them in a container");
  std::vector<const dlf_tensor *> handles;
  for (const auto &part : parts) handles.push_back(Borrowed<Tensor>(part).get().get());
  return handles;
}

}  // namespace detail

/// Copies `{a, b}`, or a container of tensors of one shape, into a new one that has a new `axis`.
/// The factors of `scaling` broadcast to the result. `dtype` is as in `Tensor::scaled`, and is needed
/// if the parts have several.
template <class Parts = std::initializer_list<Borrowed<Tensor>>>
[[nodiscard]] Tensor stack(const Parts &parts, std::int32_t axis = 0, dlf_dtype dtype = 0,
                           const std::optional<Scaling> &scaling = {}) {
  const auto handles = detail::handles_of_parts(parts);
  return Tensor::from_call(dlf_stack, handles.size(), handles.data(), axis,
                           detail::RawScaling(scaling).get(), dtype);
}

/// As `stack`, into a tensor of the result's shape, with any dtype and strides. It may overlap a
/// part, and is unchanged after a failure.
template <class Parts = std::initializer_list<Borrowed<Tensor>>>
void stack_into(const Tensor &out, const Parts &parts, std::int32_t axis = 0,
                const std::optional<Scaling> &scaling = {}) {
  const auto handles = detail::handles_of_parts(parts);
  check(dlf_stack_into(out.get(), handles.size(), handles.data(), axis,
                       detail::RawScaling(scaling).get()));
}

/// As `stack`, along an axis that the parts have. Their other extents must be equal.
template <class Parts = std::initializer_list<Borrowed<Tensor>>>
[[nodiscard]] Tensor concat(const Parts &parts, std::int32_t axis = 0, dlf_dtype dtype = 0,
                            const std::optional<Scaling> &scaling = {}) {
  const auto handles = detail::handles_of_parts(parts);
  return Tensor::from_call(dlf_concat, handles.size(), handles.data(), axis,
                           detail::RawScaling(scaling).get(), dtype);
}

/// As `concat`, into a tensor such as `stack_into` takes.
template <class Parts = std::initializer_list<Borrowed<Tensor>>>
void concat_into(const Tensor &out, const Parts &parts, std::int32_t axis = 0,
                 const std::optional<Scaling> &scaling = {}) {
  const auto handles = detail::handles_of_parts(parts);
  check(dlf_concat_into(out.get(), handles.size(), handles.data(), axis,
                        detail::RawScaling(scaling).get()));
}

/// Copies the rows that `indices` name, as `source[indices]` does in NumPy. Those are integers of any
/// shape, and a negative one counts from the end. The rest is as in `stack`.
[[nodiscard]] inline Tensor gather(const Tensor &source, const Tensor &indices, dlf_dtype dtype = 0,
                                   const std::optional<Scaling> &scaling = {}) {
  return Tensor::from_call(dlf_gather, source.get(), indices.get(),
                           detail::RawScaling(scaling).get(), dtype);
}

/// As `gather`, into a tensor such as `stack_into` takes.
inline void gather_into(const Tensor &out, const Tensor &source, const Tensor &indices,
                        const std::optional<Scaling> &scaling = {}) {
  check(dlf_gather_into(out.get(), source.get(), indices.get(), detail::RawScaling(scaling).get()));
}

}  // namespace dlf

#endif
