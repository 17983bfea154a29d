// Plans: ONNX graphs with their state, and what they take and give.
#ifndef DLFERRY_PLAN_HPP
#define DLFERRY_PLAN_HPP

#include <cstring>
#include <optional>
#include <vector>

#include "bundle.hpp"
#include "tensor.hpp"
#include "wait.hpp"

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

/// A zero field means the default.
struct RunOptions {
  /// A run that takes longer throws, after its current operator. By default there is no limit.
  Timeout timeout = {};
  /// The threads that it may use. The default is one for each core.
  std::uint32_t threads = 0;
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

template <class Value>
using HandleOf = std::remove_pointer_t<decltype(std::declval<Value>().release())>;

template <class Value, class Range>
std::vector<const HandleOf<Value> *> handles_of(const Range &values) {
  std::vector<const HandleOf<Value> *> handles;
  for (const auto &value : values) handles.push_back(handle_of(value));
  return handles;
}

/// Calls `function(arguments..., output_count, outputs)`, and owns the outputs.
template <class Value, class Function, class... Arguments>
std::vector<Value> outputs_of(const dlf_signature *signature, Function function, Arguments... arguments) {
  std::vector<HandleOf<Value> *> outputs(dlf_signature_output_count(signature));
  std::vector<Value> results(outputs.size());
  check(function(arguments..., outputs.size(), outputs.data()));
  for (std::size_t i = 0; i < outputs.size(); i++)
    results[i] = Value::from_call([&](HandleOf<Value> **out) { return *out = outputs[i], DLF_OK; });
  return results;
}

/// Calls `function(plan, input_count, inputs, output_count, outputs)`, and owns the outputs.
template <class Value, class Function, class Plan, class Arguments>
std::vector<Value> call(Function function, const Plan *plan, const dlf_signature *signature,
                        const Arguments &arguments) {
  const auto inputs = handles_of<Value>(arguments);
  return outputs_of<Value>(signature, function, plan, inputs.size(), inputs.data());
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

  /// The hash of its bytes in hexadecimal, by which a worker that holds data knows it.
  std::string sha256() const { return dlf_plan_sha256(live()); }

  /// The signature, the hash, the state and every operator, as lines for someone to review.
  std::string listing() const {
    const char *text = nullptr;
    check(dlf_plan_listing(live(), &text));
    return text;
  }

  /// Its named tensors, which are read-only.
  Bundle state() const { return Bundle::from_call(dlf_plan_state, live()); }

  /// The same plan with copies of these in place of some of its state, each cast to the dtype there.
  [[nodiscard]] Plan with_state(const Members &members) const {
    return members.with_arrays([&](auto... arrays) { return from_call(dlf_plan_with_state, live(), arrays...); });
  }

  /// Runs it in this process, on `{a, b}` or on a container of tensors, such as another's outputs.
  template <class Inputs = std::initializer_list<Borrowed<Tensor>>>
  std::vector<Tensor> run(const Inputs &inputs) const {
    return detail::call<Tensor>(dlf_plan_run, live(), dlf_plan_signature(live()), inputs);
  }

  /// As `run`, with options. A `Cancel` ends it after its current operator.
  template <class Inputs = std::initializer_list<Borrowed<Tensor>>>
  std::vector<Tensor> run_with(const Inputs &inputs, const RunOptions &options = {}) const {
    return run_handles(nullptr, detail::handles_of<Tensor>(inputs), options);
  }

  /// As `run_with`, into a tensor for each output, of its shape and of any dtype and strides. Where
  /// one is null, the result has that output. Its other entries are null.
  template <class Outputs = std::initializer_list<Borrowed<Tensor>>,
            class Inputs = std::initializer_list<Borrowed<Tensor>>>
  std::vector<Tensor> run_into(const Outputs &outputs, const Inputs &inputs, const RunOptions &options = {}) const {
    const auto into = detail::handles_of<Tensor>(outputs);
    if (const std::size_t count = dlf_signature_output_count(dlf_plan_signature(live())); into.size() != count)
      throw Error(DLF_E_INVALID, "there are " + std::to_string(into.size()) + " tensors for " +
                                     std::to_string(count) + " outputs");
    return run_handles(into.data(), detail::handles_of<Tensor>(inputs), options);
  }

 private:
  std::vector<Tensor> run_handles(const dlf_tensor *const *into, const std::vector<const dlf_tensor *> &inputs,
                                  const RunOptions &options) const {
    dlf_run_options raw;
    std::memset(&raw, 0, sizeof raw);  // A later library may have a field where the padding is.
    raw.struct_size = sizeof raw;
    raw.timeout_ms = options.timeout.milliseconds();
    raw.into = into;
    raw.threads = options.threads;
    return detail::outputs_of<Tensor>(dlf_plan_signature(live()), dlf_plan_run_with, live(), inputs.size(),
                                      inputs.data(), &raw);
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
