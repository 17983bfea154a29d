// Building plans from inputs, named state and ONNX operators.
#ifndef DLFERRY_PLAN_BUILDER_HPP
#define DLFERRY_PLAN_BUILDER_HPP

#include "plan.hpp"

namespace dlf {

/// ONNX's number for a dtype, for an attribute such as the `to` of Cast.
inline std::int64_t onnx_element_type(dlf_dtype dtype) {
  if (const std::int32_t code = dlf_onnx_element_type(dtype)) return code;
  throw Error(DLF_E_UNSUPPORTED, "a plan cannot hold " + dtype_name(dtype));
}

/// An attribute of an operator: `{"axis", 1}`, `{"alpha", 0.1f}`, `{"perm", Dims{1, 0}}`. It keeps a
/// copy of its value, or a share of its tensor.
class Attribute {
 public:
  template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
  Attribute(Text name, T number) : name_(std::move(name)) {
    using Wide = std::conditional_t<std::is_integral_v<T>, std::int64_t, float>;
    keep(std::is_integral_v<T> ? DLF_ATTRIBUTE_INT : DLF_ATTRIBUTE_FLOAT,
         std::vector<Wide>(1, static_cast<Wide>(number)));
  }
  Attribute(Text name, Dims list) : name_(std::move(name)) {
    keep(DLF_ATTRIBUTE_INTS, std::vector<std::int64_t>(list.begin(), list.end()));
  }
  Attribute(Text name, Span<const float> list) : name_(std::move(name)) {
    keep(DLF_ATTRIBUTE_FLOATS, std::vector<float>(list.begin(), list.end()));
  }
  Attribute(Text name, const Text &text) : name_(std::move(name)) {
    keep(DLF_ATTRIBUTE_TEXT, std::string(text.c_str()));
  }
  Attribute(Text name, std::vector<std::string> list) : name_(std::move(name)) {
    keep(DLF_ATTRIBUTE_TEXTS, detail::c_strings(own(std::move(list))));
  }
  Attribute(Text name, const Tensor &tensor) : name_(std::move(name)) {
    raw_ = {nullptr, DLF_ATTRIBUTE_TENSOR, 1, own(tensor.share()).get()};
  }

 private:
  friend class PlanBuilder;

  /// Puts a value where it stays for as long as any copy of this attribute does.
  template <class T>
  const T &own(T value) {
    auto held = std::make_shared<const T>(std::move(value));
    owned_.push_back(held);
    return *held;
  }

  template <class List>
  void keep(std::int32_t kind, List values) {
    const List &list = own(std::move(values));
    raw_ = {nullptr, kind, list.size(), list.data()};
  }

  dlf_attribute raw() const { return {name_.c_str(), raw_.kind, raw_.count, raw_.value}; }

  Text name_;
  std::vector<std::shared_ptr<const void>> owned_;
  dlf_attribute raw_{};
};

/// Builds a plan from named values, each defined once and before it is used.
class PlanBuilder {
 public:
  explicit PlanBuilder(const Text &name) {
    dlf_plan_builder *builder = nullptr;
    check(dlf_plan_builder_create(name.c_str(), &builder));
    handle_.reset(builder);
  }

  /// Chooses the version of a domain's operators. The standard domain is "".
  PlanBuilder &opset(const Text &domain, std::int64_t version) {
    return step(dlf_plan_builder_opset(handle_.get(), domain.c_str(), version));
  }

  /// An extent of -1 takes any size, and `dim_names` names such axes.
  PlanBuilder &input(const Text &name, dlf_dtype dtype, Dims shape,
                     const std::vector<std::string> &dim_names = {}) {
    return port(dlf_plan_builder_input, name, dtype, shape, dim_names);
  }

  /// A weight or a constant, which is copied.
  PlanBuilder &state(const Text &name, const Tensor &tensor) {
    return step(dlf_plan_builder_state(handle_.get(), name.c_str(), tensor.get()));
  }

  /// An ONNX operator, such as "Add".
  PlanBuilder &op(const Text &type, const std::vector<std::string> &inputs,
                  const std::vector<std::string> &outputs,
                  const std::vector<Attribute> &attributes = {}) {
    std::vector<dlf_attribute> raw;
    for (const Attribute &attribute : attributes) raw.push_back(attribute.raw());
    return step(dlf_plan_builder_op(handle_.get(), type.c_str(), inputs.size(),
                                    detail::c_strings(inputs).data(), outputs.size(),
                                    detail::c_strings(outputs).data(), raw.size(), raw.data()));
  }

  /// All that another plan does, with a copy of its state. `outputs` are new names for its outputs.
  PlanBuilder &call(const Plan &plan, const std::vector<std::string> &inputs,
                    const std::vector<std::string> &outputs) {
    return step(dlf_plan_builder_call(handle_.get(), plan.handle(), inputs.size(),
                                      detail::c_strings(inputs).data(), outputs.size(),
                                      detail::c_strings(outputs).data()));
  }

  /// Makes a value the next output. A dtype and a shape show in the signature.
  PlanBuilder &output(const Text &name, dlf_dtype dtype = 0) {
    return step(dlf_plan_builder_output(handle_.get(), name.c_str(), dtype, -1, nullptr, nullptr));
  }
  PlanBuilder &output(const Text &name, dlf_dtype dtype, Dims shape,
                      const std::vector<std::string> &dim_names = {}) {
    return port(dlf_plan_builder_output, name, dtype, shape, dim_names);
  }

  Plan build() const { return Plan::from_call(dlf_plan_builder_build, handle_.get()); }

 private:
  PlanBuilder &step(dlf_status status) {
    check(status);
    return *this;
  }

  template <class Add>
  PlanBuilder &port(Add add, const Text &name, dlf_dtype dtype, Dims shape,
                    const std::vector<std::string> &dim_names) {
    if (!dim_names.empty() && dim_names.size() != shape.size())
      throw Error(DLF_E_INVALID, "there are " + std::to_string(dim_names.size()) +
                                     " dim_names for " + std::to_string(shape.size()) + " axes");
    auto names = detail::c_strings(dim_names);
    for (const char *&each : names) each = *each ? each : nullptr;
    return step(add(handle_.get(), name.c_str(), dtype, detail::rank(shape.size()), shape.data(),
                    names.empty() ? nullptr : names.data()));
  }

  detail::Owned<dlf_plan_builder, dlf_plan_builder_free> handle_;
};

}  // namespace dlf

#endif
