// Plans: ONNX graphs with their state, loaded or built.
#ifndef DLFERRY_PLAN_HPP
#define DLFERRY_PLAN_HPP

#include <optional>
#include <variant>
#include <vector>

#include "tensor.hpp"

namespace dlf {

/// An input or an output of a plan.
struct Port {
  std::string name;
  /// 0 if the plan does not declare it.
  dlf_dtype dtype = 0;
  /// Absent if the plan declares none. An extent of -1 takes any size.
  std::optional<std::vector<std::int64_t>> shape = {};
  /// The names of such axes; "" for an axis that has none.
  std::vector<std::string> dim_names = {};
};

/// What a plan takes and gives.
struct Signature {
  std::string name;
  /// As in `name(x: float32[batch, 3]) -> (y: float32[batch])`.
  std::string text;
  std::vector<Port> inputs, outputs;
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

/// What `entry(handle, 0)`, `entry(handle, 1)` and so on give before NULL.
template <class Entry, class Handle>
std::vector<std::string> strings_of(Entry entry, const Handle *handle) {
  std::vector<std::string> result;
  while (const char *text = entry(handle, result.size())) result.emplace_back(text);
  return result;
}

template <class Entry>
std::vector<Port> ports_of(Entry entry, const dlf_signature *signature) {
  std::vector<Port> result;
  while (const dlf_port *raw = entry(signature, result.size())) {
    Port &port = result.emplace_back(Port{raw->name, raw->dtype});
    if (raw->ndim >= 0) port.shape.emplace(raw->shape, raw->shape + raw->ndim);
    for (std::int32_t axis = 0; axis < raw->ndim; axis++)
      port.dim_names.emplace_back(raw->dim_names[axis] ? raw->dim_names[axis] : "");
  }
  return result;
}

inline Signature signature_of(const dlf_signature *raw) {
  return {dlf_signature_name(raw), dlf_signature_text(raw), ports_of(dlf_signature_input, raw),
          ports_of(dlf_signature_output, raw)};
}

inline const dlf_tensor *handle_of(const Tensor &tensor) noexcept { return tensor.get(); }
template <class Self, class Handle, auto Free>
const Handle *handle_of(const Object<Self, Handle, Free> &object) noexcept {
  return object.handle();
}

/// Calls `function(plan, input_count, inputs, output_count, outputs)`, and owns the outputs.
template <class Value, class Function, class Plan>
std::vector<Value> call(Function function, const Plan *plan, const dlf_signature *signature,
                         const std::vector<Borrowed<Value>> &arguments) {
  using Handle = decltype(std::declval<Value>().release());
  std::vector<const std::remove_pointer_t<Handle> *> inputs;
  for (const auto &argument : arguments) inputs.push_back(handle_of(argument.get()));
  std::vector<Handle> outputs(dlf_signature_output_count(signature));
  std::vector<Value> results(outputs.size());
  check(function(plan, inputs.size(), inputs.data(), outputs.size(), outputs.data()));
  for (std::size_t i = 0; i < outputs.size(); i++)
    results[i] = Value::from_call([&](Handle *out) { return *out = outputs[i], DLF_OK; });
  return results;
}

}  // namespace detail

/// An ONNX graph with its state. It never changes.
class Plan : public detail::Object<Plan, dlf_plan, dlf_plan_free> {
 public:
  /// Weights that the file keeps beside it become part of the plan.
  static Plan load(const Text &onnx_path) { return from_call(dlf_plan_load, onnx_path.c_str()); }

  static Plan from_bytes(std::string_view onnx) {
    return from_call(dlf_plan_from_bytes, onnx.data(), onnx.size());
  }

  /// The contents of an ONNX file, valid while this plan is.
  std::string_view bytes() const {
    std::size_t size = 0;
    const void *start = dlf_plan_bytes(live(), &size);
    return {static_cast<const char *>(start), size};
  }

  /// The same graph with these tags, which pointers to it inherit.
  Plan with_tags(const std::vector<std::string> &tags) const {
    return from_call(dlf_plan_with_tags, live(), tags.size(), detail::c_strings(tags).data());
  }

  std::vector<std::string> tags() const { return detail::strings_of(dlf_plan_tag, live()); }
  Signature signature() const { return detail::signature_of(dlf_plan_signature(live())); }

  /// Runs it in this process.
  std::vector<Tensor> run(const std::vector<Borrowed<Tensor>> &inputs) const {
    return detail::call<Tensor>(dlf_plan_run, live(), dlf_plan_signature(live()), inputs);
  }
};

/// An attribute of an operator: `{"axis", 1}`, `{"alpha", 0.1f}`, `{"perm", Dims{1, 0}}`. A list or
/// a tensor is borrowed, so build attributes in the call that takes them.
class Attribute {
 public:
  template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
  Attribute(Text name, T number)
      : name_(std::move(name)),
        value_(static_cast<std::conditional_t<std::is_integral_v<T>, std::int64_t, float>>(number)) {}
  Attribute(Text name, Text text) : name_(std::move(name)), value_(std::move(text)) {}
  Attribute(Text name, const Tensor &tensor)
      : Attribute(std::move(name), DLF_ATTRIBUTE_TENSOR, 1, tensor.get()) {}
  Attribute(Text name, Dims list)
      : Attribute(std::move(name), DLF_ATTRIBUTE_INTS, list.size(), list.data()) {}
  Attribute(Text name, Span<const float> list)
      : Attribute(std::move(name), DLF_ATTRIBUTE_FLOATS, list.size(), list.data()) {}
  Attribute(Text name, Span<const char *const> list)
      : Attribute(std::move(name), DLF_ATTRIBUTE_TEXTS, list.size(), list.data()) {}

 private:
  friend class PlanBuilder;

  Attribute(Text name, std::int32_t kind, std::size_t count, const void *value)
      : name_(std::move(name)), value_(dlf_attribute{nullptr, kind, count, value}) {}

  dlf_attribute raw() const {
    const char *name = name_.c_str();
    if (auto number = std::get_if<std::int64_t>(&value_)) return {name, DLF_ATTRIBUTE_INT, 1, number};
    if (auto number = std::get_if<float>(&value_)) return {name, DLF_ATTRIBUTE_FLOAT, 1, number};
    if (auto text = std::get_if<Text>(&value_)) return {name, DLF_ATTRIBUTE_TEXT, 1, text->c_str()};
    const auto &borrowed = std::get<dlf_attribute>(value_);
    return {name, borrowed.kind, borrowed.count, borrowed.value};
  }

  Text name_;
  std::variant<std::int64_t, float, Text, dlf_attribute> value_;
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
