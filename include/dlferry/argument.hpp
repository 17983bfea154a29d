// What a call at a location takes: pointers, tensors, numbers and trees, in order or by name.
#ifndef DLFERRY_ARGUMENT_HPP
#define DLFERRY_ARGUMENT_HPP

#include "tree.hpp"

namespace dlf {

class Pointer;

namespace detail {
class RawArguments;
}

/// One of `{pointer, tensor, 3, {"rate", 0.1}, {"weights", tree}}`. It borrows a pointer that is an
/// lvalue. Of anything else it keeps the value, or a share.
class Argument {
 public:
  template <class P, std::enable_if_t<std::is_same_v<std::decay_t<P>, Pointer>, int> = 0>
  Argument(P &&pointer) {
    // C would take a null one for the number 0.
    if (!pointer) throw Error(DLF_E_INVALID, "the pointer is null: it was moved from, or never set");
    raw_.pointer = pointer.handle();
    if constexpr (std::is_same_v<P, Pointer>) own(std::move(pointer));
  }
  Argument(const Tensor &tensor) { raw_.tensor = own(tensor.share()).get(); }
  Argument(Tree tree) {
    own(std::move(tree)).with_nodes([&](std::size_t count, const dlf_tree_node *nodes) {
      nodes_.assign(nodes, nodes + count);
    });
  }
  /// As a tree of one node, an integer stays exact and a whole float stays a float.
  template <class Number, std::enable_if_t<std::is_arithmetic_v<Number>, int> = 0>
  Argument(Number number) : Argument(Tree(number)) {}

  /// For the input of that name.
  Argument(Text name, Argument value) : Argument(std::move(value)) { name_ = std::move(name); }

 private:
  friend class detail::RawArguments;

  /// Puts the value where it stays for as long as any copy of this argument does.
  template <class T>
  const T &own(T value) {
    auto held = std::make_shared<const T>(std::move(value));
    owned_ = held;
    return *held;
  }

  dlf_argument raw() const noexcept {
    return {name_ ? name_->c_str() : nullptr, raw_.pointer, raw_.tensor,
            nodes_.empty() ? nullptr : nodes_.data(), nodes_.size(), 0};
  }

  std::optional<Text> name_;
  std::shared_ptr<const void> owned_;
  std::vector<dlf_tree_node> nodes_;
  dlf_argument raw_{};
};

namespace detail {

/// A list or a container of arguments, as the array that the C interface takes.
class RawArguments {
 public:
  template <class Range>
  explicit RawArguments(const Range &given) {
    for (const auto &argument : given) kept_.emplace_back(argument);
    for (const Argument &argument : kept_) raw_.push_back(argument.raw());
  }
  RawArguments(const RawArguments &) = delete;
  RawArguments &operator=(const RawArguments &) = delete;

  std::size_t size() const noexcept { return raw_.size(); }
  const dlf_argument *data() const noexcept { return raw_.data(); }

 private:
  std::vector<Argument> kept_;
  std::vector<dlf_argument> raw_;
};

}  // namespace detail
}  // namespace dlf

#endif
