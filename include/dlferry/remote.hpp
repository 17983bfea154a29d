// Locations, pointers to what they hold, and the workers that run their plans.
#ifndef DLFERRY_REMOTE_HPP
#define DLFERRY_REMOTE_HPP

#include <functional>

#include "argument.hpp"
#include "bundle.hpp"
#include "plan.hpp"
#include "wait.hpp"

namespace dlf {

/// A zero or empty field means the default.
struct LocationOptions {
  /// redis://, rediss://, valkey://, valkeys:// or unix://. Without one, it is inside this process.
  std::string url = {};
  /// This client's name.
  std::string owner = {};
  /// The limit on each network exchange.
  Timeout network = {};
  /// Owned objects go this long after their owner dies.
  Timeout lease = {};
};

struct SendOptions {
  /// What a search finds the object by.
  std::vector<std::string> tags = {};
  /// Publishes the object, so that it outlives its pointer and its sender.
  bool keep = false;
};

/// A zero field means the default.
struct WorkerOptions {
  /// A call that takes longer fails.
  Timeout time_limit = {};
  /// The threads that one call may use.
  std::uint32_t threads = 0;
  std::uint32_t cached_plans = 0;
  /// Whether to write each call to standard error.
  bool log = false;
  /// Is given each line of the log, on the worker's thread. It must not stop or destroy the worker,
  /// and what it throws is dropped.
  std::function<void(std::string_view)> on_log = {};
};

enum class PointerKind : std::int32_t {
  Tensor = DLF_KIND_TENSOR,
  Plan = DLF_KIND_PLAN,
  /// A tensor, once its call has run.
  Result = DLF_KIND_RESULT,
};

enum class PointerState : std::int32_t {
  Pending = DLF_POINTER_PENDING,
  Ready = DLF_POINTER_READY,
  Failed = DLF_POINTER_FAILED,
};

/// What a location says about an object, without its data.
struct PointerInfo {
  PointerState state;
  /// Why it failed, if it did.
  std::string error;
  /// The client that sent it, called for it, or last changed whether it is collected.
  std::string owner;
  /// Whether it stays until it is deleted.
  bool published;
  /// The size of its elements or of its model; 0 unless it is ready.
  std::uint64_t nbytes;
};

/// What a reduction goes along: `1`, `{0, -1}` or a vector. `{}` is every axis, and an empty vector none.
class Axes {
 public:
  Axes() noexcept = default;
  Axes(std::int32_t axis) : list_(std::in_place, 1, axis) {}
  Axes(std::initializer_list<std::int32_t> axes) : list_(axes) {}
  Axes(std::vector<std::int32_t> axes) noexcept : list_(std::move(axes)) {}

 private:
  friend class Pointer;

  std::optional<std::vector<std::int32_t>> list_;
};

class Location;

/// Refers to one tensor, tree or plan at a location. Destroying it never waits for the network.
class Pointer : public detail::Object<Pointer, dlf_pointer, dlf_pointer_free> {
 public:
  std::string id() const { return dlf_pointer_id(live()); }
  std::string owner() const { return dlf_pointer_owner(live()); }
  /// The name of the location that has the object.
  std::string location() const { return dlf_pointer_location(live()); }
  PointerKind kind() const { return static_cast<PointerKind>(dlf_pointer_kind(live())); }
  std::vector<std::string> tags() const { return detail::strings_of(dlf_pointer_tag, live()); }

  /// The name of the worker that holds the tensor, if one does. It then cannot be got, moved or deleted.
  std::optional<std::string> holder() const {
    if (const char *name = dlf_pointer_holder(live())) return name;
    return std::nullopt;
  }

  /// 0 for a plan and a tree, and for a result until a wait or a get has succeeded.
  dlf_dtype dtype() const { return dlf_pointer_dtype(live()); }

  /// Absent wherever the dtype is 0. It is valid while this pointer is.
  std::optional<Dims> shape() const {
    const std::int32_t ndim = dlf_pointer_ndim(live());
    if (ndim < 0) return std::nullopt;
    return Dims(dlf_pointer_shape(live()), static_cast<std::size_t>(ndim));
  }

  /// A plan's signature.
  std::optional<Signature> signature() const {
    const dlf_signature *raw = dlf_pointer_signature(live());
    return raw ? std::optional(detail::signature_of(raw)) : std::nullopt;
  }

  /// Whether destroying the pointer deletes the object.
  bool garbage_collect() const { return dlf_pointer_garbage_collect(live()); }
  void set_garbage_collect(bool on) { check(dlf_pointer_set_garbage_collect(live(), on)); }

  /// Asks the location, without waiting for a call.
  PointerState state() const {
    std::int32_t raw = 0;
    check(dlf_pointer_state(live(), &raw));
    return static_cast<PointerState>(raw);
  }

  /// As `state`, with all else that the location says.
  PointerInfo info() const {
    dlf_pointer_details *raw = nullptr;
    check(dlf_pointer_info(live(), &raw));
    const detail::Owned<dlf_pointer_details, dlf_pointer_details_free> owned(raw);
    return {static_cast<PointerState>(raw->state), raw->error ? raw->error : "", raw->owner,
            raw->published, raw->nbytes};
  }

  /// Waits until the object is ready, and throws its call's failure.
  void wait(Timeout timeout = forever) const { check(dlf_pointer_wait(live(), timeout.milliseconds())); }

  /// A copy of the tensor, which stays at its location.
  Tensor get(Timeout timeout = forever) const {
    return Tensor::from_call(dlf_pointer_get, live(), 0u, timeout.milliseconds());
  }

  /// As `get`, into a tensor of its shape, which may have any dtype and strides.
  void get_into(const Tensor &out, Timeout timeout = forever) const {
    check(dlf_pointer_get_into(live(), out.get(), timeout.milliseconds()));
  }

  /// As `get`, and deletes it there. Of several takers, one succeeds.
  Tensor take(Timeout timeout = forever) const {
    return Tensor::from_call(dlf_pointer_get, live(), std::uint32_t{DLF_GET_TAKE}, timeout.milliseconds());
  }

  /// Whether it refers to a tree. Its kind is then `Tensor`, but `get` and `take` refuse it.
  bool is_bundle() const { return dlf_pointer_is_bundle(live()); }

  /// As `get`, for a tree, which `Bundle::unpack` then gives.
  Bundle get_bundle(Timeout timeout = forever) const {
    return Bundle::from_call(dlf_pointer_get_bundle, live(), 0u, timeout.milliseconds());
  }

  /// As `take`, for a tree.
  Bundle take_bundle(Timeout timeout = forever) const {
    return Bundle::from_call(dlf_pointer_get_bundle, live(), std::uint32_t{DLF_GET_TAKE}, timeout.milliseconds());
  }

  /// A copy of the plan, which stays at its location.
  Plan fetch() const { return Plan::from_call(dlf_pointer_fetch, live()); }

  /// Moves the object, and points to it at its new location.
  inline Pointer move_to(const Location &to, Timeout timeout = forever) const;

  /// Deletes the object, whoever owns it.
  void remove() const { check(dlf_pointer_delete(live())); }

  /// Queues a call of this plan, and returns at once with a pointer for each output. The inputs
  /// are `{a, b}`, or a container of pointers, such as another call's results.
  template <class Inputs = std::initializer_list<Borrowed<Pointer>>>
  std::vector<Pointer> call(const Inputs &inputs) const {
    return detail::call<Pointer>(dlf_pointer_call, live(), dlf_pointer_signature(live()), inputs);
  }

  /// As `call`, with tensors, numbers and trees too, in order or by name: `{x, 3, {"rate", 0.1}}`, or
  /// a container of anything that makes an `Argument`.
  template <class Arguments = std::initializer_list<Argument>>
  std::vector<Pointer> call_with(const Arguments &arguments) const {
    const detail::RawArguments raw(arguments);
    return detail::outputs_of<Pointer>(dlf_pointer_signature(live()), dlf_pointer_call_with, live(), raw.size(),
                                       raw.data());
  }

  /// As `call_with`, and gets the outputs, which leaves nothing at the location. A timeout drops the call.
  template <class Arguments = std::initializer_list<Argument>>
  std::vector<Tensor> run(const Arguments &arguments, Timeout timeout = forever) const {
    const detail::RawArguments raw(arguments);
    return detail::outputs_of<Tensor>(dlf_pointer_signature(live()), dlf_pointer_run, live(), raw.size(),
                                      raw.data(), timeout.milliseconds());
  }

  /// This and all below queue a call, and point to its result. `keep_axes` leaves each with an extent
  /// of 1. For integers, a sum is an int64 and a mean a float64.
  [[nodiscard]] Pointer sum(const Axes &axes = {}, bool keep_axes = false) const {
    return reduce(DLF_REDUCE_SUM, axes, keep_axes);
  }
  [[nodiscard]] Pointer mean(const Axes &axes = {}, bool keep_axes = false) const {
    return reduce(DLF_REDUCE_MEAN, axes, keep_axes);
  }
  // windows.h defines max and min.
  [[nodiscard]] Pointer (max)(const Axes &axes = {}, bool keep_axes = false) const {
    return reduce(DLF_REDUCE_MAX, axes, keep_axes);
  }
  [[nodiscard]] Pointer (min)(const Axes &axes = {}, bool keep_axes = false) const {
    return reduce(DLF_REDUCE_MIN, axes, keep_axes);
  }

  /// These three are as a tensor's, into a new object.
  [[nodiscard]] Pointer slice(std::int32_t axis, std::int64_t start, std::int64_t stop,
                              std::int64_t step = 1) const {
    return from_call(dlf_pointer_slice, live(), axis, start, stop, step);
  }
  [[nodiscard]] Pointer select(std::int32_t axis, std::int64_t index) const {
    return from_call(dlf_pointer_select, live(), axis, index);
  }
  [[nodiscard]] Pointer transpose(std::int32_t first, std::int32_t second) const {
    return from_call(dlf_pointer_transpose, live(), first, second);
  }

  /// The elements in another dtype, by ONNX's rules.
  [[nodiscard]] Pointer cast(dlf_dtype to) const { return from_call(dlf_pointer_cast, live(), to); }

 private:
  Pointer reduce(std::int32_t reduction, const Axes &axes, bool keep_axes) const {
    // NULL is every axis, and an empty vector's data may be NULL.
    const std::int32_t none = 0;
    const auto &list = axes.list_;
    const std::int32_t *first = !list ? nullptr : list->empty() ? &none : list->data();
    return from_call(dlf_pointer_reduce, live(), reduction, list ? list->size() : 0, first, keep_axes);
  }
};

/// Leave for one plan, which it borrows, to take a held tensor as one of its inputs.
class Allowance {
 public:
  /// An empty `input` is the plan's first.
  Allowance(const Plan &plan, Text input = "", std::int64_t max_calls = DLF_NO_LIMIT)
      : plan_(plan.handle()), input_(std::move(input)), max_calls_(max_calls) {}

 private:
  friend class Worker;

  dlf_allowance raw() const noexcept { return {plan_, *input_.c_str() ? input_.c_str() : nullptr, max_calls_}; }

  const dlf_plan *plan_;
  Text input_;
  std::int64_t max_calls_;
};

/// Runs a location's calls on a thread of this process. Destroying it waits for its current call.
class Worker : public detail::Object<Worker, dlf_worker, dlf_worker_free> {
 public:
  std::string name() const { return dlf_worker_name(live()); }
  /// How many calls it has run, failed ones included.
  std::uint64_t calls() const { return dlf_worker_calls(live()); }
  /// Asks it to stop after its current call, and waits for that.
  void stop(Timeout timeout = forever) { check(dlf_worker_stop(live(), timeout.milliseconds())); }

  /// Keeps a share of a tensor, for the plans that are allowed: `{plan, {other, "rows", 100}}`. The
  /// location gets only its tags, dtype and shape, and from then on this worker runs no other plans.
  /// WHAT THOSE GIVE MAY REVEAL THE DATA. The location that it serves must still be open.
  Pointer hold(const Tensor &tensor, const std::vector<std::string> &tags = {},
               const std::vector<Allowance> &allowances = {}) {
    std::vector<dlf_allowance> raw;
    for (const Allowance &allowance : allowances) raw.push_back(allowance.raw());
    return Pointer::from_call(dlf_worker_hold, live(), tensor.get(), tags.size(), detail::c_strings(tags).data(),
                              raw.size(), raw.data());
  }

  /// Allows one more plan, in place of any allowance for the same plan and input.
  void allow(const Pointer &held, const Allowance &allowance) {
    const dlf_allowance raw = allowance.raw();
    check(dlf_worker_allow(live(), held.handle(), &raw));
  }

  /// Ends every allowance of a plan on a held tensor. A call that is running goes on.
  void revoke(const Pointer &held, const Plan &plan) { check(dlf_worker_revoke(live(), held.handle(), plan.handle())); }

  /// Stops holding a tensor. The calls that wait for it fail.
  void withdraw(const Pointer &held) { check(dlf_worker_withdraw(live(), held.handle())); }
};

/// A named place that holds objects and runs plans. Its pointers keep it open, unless it is closed.
class Location : public detail::Object<Location, dlf_location, dlf_location_release> {
 public:
  Location() noexcept = default;

  explicit Location(const Text &name, const LocationOptions &options = {}) {
    const Text url(options.url), owner(options.owner);
    const dlf_location_options raw{sizeof raw, 0, options.owner.empty() ? nullptr : owner.c_str(),
                                   options.network.milliseconds(), options.lease.milliseconds()};
    *this = from_call(dlf_location_open, options.url.empty() ? nullptr : url.c_str(), name.c_str(), &raw);
  }

  std::string name() const { return dlf_location_name(live()); }
  std::string owner() const { return dlf_location_owner(live()); }

  /// Without credentials; empty inside this process.
  std::string url() const {
    const char *raw = dlf_location_url(live());
    return raw ? raw : "";
  }

  /// What the user should be told, such as that the server evicts objects; usually empty.
  std::string warning() const {
    const char *raw = dlf_location_warning(live());
    return raw ? raw : "";
  }

  Pointer send(const Tensor &tensor, const SendOptions &options = {}) const {
    return send_with(dlf_send, options, tensor.get());
  }
  Pointer send(const Plan &plan, const SendOptions &options = {}) const {
    return send_with(dlf_send_plan, options, plan.handle());
  }
  /// Sends a tree as one object. One that is a single tensor is sent as that.
  Pointer send(const Tree &tree, const SendOptions &options = {}) const {
    return tree.with_nodes([&](auto... nodes) { return send_with(dlf_send_tree, options, nodes...); });
  }

  /// As `Pointer::call_with`, for a plan that is here, which is sent on its first call.
  template <class Arguments = std::initializer_list<Argument>>
  std::vector<Pointer> call(const Plan &plan, const Arguments &arguments) const {
    const detail::RawArguments raw(arguments);
    return detail::outputs_of<Pointer>(dlf_plan_signature(plan.handle()), dlf_location_call, live(), plan.handle(),
                                       raw.size(), raw.data());
  }

  /// A pointer to the object with this id. It owns nothing unless asked to.
  Pointer pointer(const Text &id, bool garbage_collect = false) const {
    return Pointer::from_call(dlf_pointer_create, live(), id.c_str(), garbage_collect);
  }

  /// The objects that have all the tags, oldest first. The pointers own nothing.
  std::vector<Pointer> search(const std::vector<std::string> &tags = {}) const {
    dlf_pointer_list *list = nullptr;
    check(dlf_search(live(), tags.size(), detail::c_strings(tags).data(), &list));
    const detail::Owned<dlf_pointer_list, dlf_pointer_list_free> owned(list);
    std::vector<Pointer> found(dlf_pointer_list_count(list));
    for (Pointer &each : found)
      each = Pointer::from_call([&](dlf_pointer **out) { return *out = dlf_pointer_list_next(list), DLF_OK; });
    return found;
  }

  /// Starts a worker, which outlasts this location.
  [[nodiscard]] Worker serve(const WorkerOptions &options = {}) const {
    dlf_worker_options raw{};
    raw.struct_size = sizeof raw;
    raw.flags = options.log ? DLF_WORKER_LOG : 0;
    raw.time_limit_ms = options.time_limit.milliseconds();
    raw.threads = options.threads;
    raw.cached_plans = options.cached_plans;
    dlf_location *location = live();
    if (options.on_log) {
      using Log = decltype(options.on_log);
      raw.log = [](void *context, const char *line) {
        try {
          (*static_cast<Log *>(context))(line);
        } catch (...) {
          // No one is there to catch it, and it would end the process.
        }
      };
      raw.log_release = [](void *context) { delete static_cast<Log *>(context); };
      raw.log_context = new Log(options.on_log);
    }
    return Worker::from_call(dlf_worker_start, location, &raw);
  }

  /// Deletes the objects that this client owns, and waits for that. Its pointers stop working.
  void close() noexcept { dlf_location_close(release()); }

 private:
  template <class Send, class... Value>
  Pointer send_with(Send function, const SendOptions &options, Value... value) const {
    const auto tags = detail::c_strings(options.tags);
    const dlf_send_options raw{sizeof raw, options.keep ? std::uint32_t{DLF_SEND_KEEP} : 0, tags.data(), tags.size()};
    return Pointer::from_call(function, live(), value..., &raw);
  }
};

inline Pointer Pointer::move_to(const Location &to, Timeout timeout) const {
  return from_call(dlf_pointer_move, live(), to.handle(), timeout.milliseconds());
}

}  // namespace dlf

#endif
