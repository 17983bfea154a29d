// Plans: ONNX graphs with their state, and what they take and give.
#ifndef DLFERRY_PLAN_HPP
#define DLFERRY_PLAN_HPP

#include <optional>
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

namespace detail {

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

template <class Value>
const auto *handle_of(const Borrowed<Value> &argument) noexcept {
  return handle_of(argument.get());
}

/// Calls `function(plan, input_count, inputs, output_count, outputs)`, and owns the outputs.
template <class Value, class Function, class Plan, class Arguments>
std::vector<Value> call(Function function, const Plan *plan, const dlf_signature *signature,
                        const Arguments &arguments) {
  using Handle = decltype(std::declval<Value>().release());
  std::vector<const std::remove_pointer_t<Handle> *> inputs;
  for (const auto &argument : arguments) inputs.push_back(handle_of(argument));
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

  /// Runs it in this process, on `{a, b}` or on a container of tensors, such as another's outputs.
  template <class Inputs = std::initializer_list<Borrowed<Tensor>>>
  std::vector<Tensor> run(const Inputs &inputs) const {
    return detail::call<Tensor>(dlf_plan_run, live(), dlf_plan_signature(live()), inputs);
  }
};

/// Loads ONNX Runtime now rather than when a plan first runs, and returns its version. Without a path
/// it is the library that ORT_DYLIB_PATH names, or the first in the usual places.
inline std::string load_runtime(const Text &path = "") {
  const char *loaded = nullptr;
  check(dlf_load_runtime(*path.c_str() ? path.c_str() : nullptr, &loaded));
  return loaded;
}

}  // namespace dlf

#endif
