// Arithmetic at a location. Each operation queues a call, and gives a pointer to its result.
#ifndef DLFERRY_ARITHMETIC_HPP
#define DLFERRY_ARITHMETIC_HPP

#include "remote.hpp"

namespace dlf {
namespace detail {

template <class T>
inline constexpr bool is_pointer = std::is_same_v<T, Pointer>;
template <class T>
inline constexpr bool is_operand = is_pointer<T> || std::is_same_v<T, Tensor> || std::is_arithmetic_v<T>;

/// `Pointer`, if one operand is a pointer and the other a pointer, a tensor or a number. For any other
/// pair these overloads do not exist, so they never compete with a program's own or with `std::pow`.
template <class A, class B>
using Combined = std::enable_if_t<(is_pointer<A> || is_pointer<B>) && is_operand<A> && is_operand<B>, Pointer>;

inline Pointer combine(std::int32_t operation, const Argument &left, const Argument &right) {
  const RawArguments both(std::initializer_list<Argument>{left, right});
  return Pointer::from_call(dlf_pointer_combine, operation, both.data(), both.data() + 1);
}

}  // namespace detail

template <class A, class B>
[[nodiscard]] detail::Combined<A, B> operator+(const A &left, const B &right) {
  return detail::combine(DLF_ADD, left, right);
}

template <class A, class B>
[[nodiscard]] detail::Combined<A, B> operator-(const A &left, const B &right) {
  return detail::combine(DLF_SUBTRACT, left, right);
}

template <class A, class B>
[[nodiscard]] detail::Combined<A, B> operator*(const A &left, const B &right) {
  return detail::combine(DLF_MULTIPLY, left, right);
}

/// A quotient of integers is a float64.
template <class A, class B>
[[nodiscard]] detail::Combined<A, B> operator/(const A &left, const B &right) {
  return detail::combine(DLF_DIVIDE, left, right);
}

/// The product with -1, which an unsigned dtype refuses. A difference from 0 would never give -0.0.
template <class A>
[[nodiscard]] detail::Combined<A, int> operator-(const A &pointer) {
  return detail::combine(DLF_MULTIPLY, pointer, -1);
}

/// A power of integers is a float64.
template <class A, class B>
[[nodiscard]] detail::Combined<A, B> pow(const A &base, const B &exponent) {
  return detail::combine(DLF_POWER, base, exponent);
}

/// As NumPy's `@`.
template <class A, class B>
[[nodiscard]] detail::Combined<A, B> matmul(const A &left, const B &right) {
  return detail::combine(DLF_MATMUL, left, right);
}

}  // namespace dlf

#endif
