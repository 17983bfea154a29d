// The store: immutable tensors by key, shared between the processes of one machine.
#ifndef DLFERRY_STORE_HPP
#define DLFERRY_STORE_HPP

#include <variant>

#include "store_records.hpp"
#include "wait.hpp"

namespace dlf {

/// What a new store is like. Set its fields by name, since more may be added. 0 is the default.
struct StoreOptions {
  /// The bytes for tensors and metadata, taken as they are used. The default is 1 GiB.
  std::uint64_t capacity = 0;
  /// The default is 1,048,576.
  std::uint64_t max_objects = 0;
  /// The default is 512.
  std::uint32_t max_clients = 0;
  /// The file's mode. The default is 0600.
  std::uint32_t permissions = 0;
  /// It goes away with its last client, as one with no name always does.
  bool temporary = false;
};

/// How to put or create an object. Set its fields by name, since more may be added.
struct PutOptions {
  /// Replaces the key's object in one step. Readers keep the version that they hold.
  bool replace = false;
  /// A cache entry: it may be dropped for room, least recently used first.
  bool evictable = false;
  /// How long to wait for room before `DLF_E_FULL`.
  Timeout timeout;
  /// Any bytes, to keep with the object.
  std::string metadata;
};

/// How to get an object. Combine them with `|`.
enum class Get : std::uint32_t {
  View = 0,                   ///< Read-only.
  Take = DLF_GET_TAKE,        ///< Also removes it. Of several takers, exactly one succeeds.
  Private = DLF_GET_PRIVATE,  ///< Writable, unseen by others: copy-on-write, or a small copy.
};

constexpr Get operator|(Get a, Get b) noexcept {
  return static_cast<Get>(static_cast<std::uint32_t>(a) | static_cast<std::uint32_t>(b));
}

/// What a key holds.
using Object = std::variant<Tensor, Bundle>;

/// The changes to a store's keys under one prefix, in order. It never holds a writer up.
class Subscription {
 public:
  Subscription() noexcept = default;

  /// The next event, or nothing if there is none in time.
  std::optional<StoreEvent> next(Timeout timeout = forever) const {
    dlf_store_event event{};
    const dlf_status status = dlf_subscription_next(handle_.get(), timeout.milliseconds(), &event);
    if (status == DLF_E_TIMEOUT) return std::nullopt;
    check(status);
    return StoreEvent{static_cast<EventKind>(event.kind), {event.key, event.key_size},
                      event.sequence};
  }

 private:
  friend class Store;
  explicit Subscription(dlf_subscription *handle) noexcept : handle_(handle) {}

  detail::Owned<dlf_subscription, dlf_subscription_close> handle_;
};

/// A client of a store, which any number of threads may use. What it gives outlives it.
class Store {
 public:
  Store() noexcept = default;

  /// Opens one that exists, by a plain name or by a path, which has a '/'.
  static Store open(const Text &name) { return Store(name.c_str(), 0, {}); }
  /// Creates it if it is missing. The options apply only then.
  static Store open_or_create(const Text &name, const StoreOptions &options = {}) {
    return Store(name.c_str(), DLF_STORE_CREATE, options);
  }
  /// A new store with a unique name, which goes away with its last client.
  static Store temporary(const StoreOptions &options = {}) { return Store(nullptr, 0, options); }
  /// Deletes a store's name. Open clients keep working.
  static void destroy(const Text &name) { check(dlf_store_destroy(name.c_str())); }

  /// The C handle, borrowed.
  dlf_store *handle() const noexcept { return handle_.get(); }
  explicit operator bool() const noexcept { return handle_ != nullptr; }

  /// The name by which another process opens it.
  std::string name() const { return dlf_store_name(live()); }

  /// Copies a tensor into the store, once, whatever its strides.
  void put(const Text &key, const Tensor &tensor, const PutOptions &options = {}) const {
    const dlf_put_options raw = to_c(options);
    check(dlf_store_put(live(), key.c_str(), tensor.get(), &raw));
  }

  /// Copies named tensors as one bundle, which appears, is replaced and is evicted as a whole.
  void put(const Text &key, const Members &members, const PutOptions &options = {}) const {
    const dlf_put_options raw = to_c(options);
    check(members.with_arrays([&](auto... arrays) {
      return dlf_store_put_bundle(live(), key.c_str(), arrays..., &raw);
    }));
  }

  /// A writable row-major tensor inside the store, with unspecified contents, which no one sees
  /// until it is sealed. If its last handle is destroyed first, it is aborted.
  [[nodiscard]] Tensor create(const Text &key, dlf_dtype dtype, Dims shape,
                              const PutOptions &options = {}) const {
    const dlf_put_options raw = to_c(options);
    return Tensor::from_call(dlf_store_create, live(), key.c_str(), dtype,
                             detail::rank(shape.size()), shape.data(), &raw);
  }
  template <class T>
  [[nodiscard]] Tensor create(const Text &key, Dims shape, const PutOptions &options = {}) const {
    return create(key, dtype_of<T>, shape, options);
  }

  /// Makes a created tensor visible, and its handles read-only. Accessors, spans and exports that
  /// were taken before must no longer be written.
  void seal(const Tensor &created) const {
    dlf_store *store = live();
    check(dlf_store_seal(store, created.share().release()));
  }

  /// The object under a key, without a copy, or nothing if it is missing after the wait. `T` is
  /// `Tensor`, `Bundle` or `Object`; another kind throws, and is not taken. Only a version whose
  /// sequence number is above `after` counts.
  template <class T = Tensor>
  std::optional<T> try_get(const Text &key, Timeout timeout = {}, Get how = Get::View,
                           std::uint64_t after = 0) const {
    return fetch<T>(false, timeout, how, dlf_store_get_next, key.c_str(), after);
  }

  /// The same, where a miss throws: `DLF_E_NOT_FOUND`, or after a wait `DLF_E_TIMEOUT`.
  template <class T = Tensor>
  T get(const Text &key, Timeout timeout = {}, Get how = Get::View, std::uint64_t after = 0) const {
    return *fetch<T>(true, timeout, how, dlf_store_get_next, key.c_str(), after);
  }

  /// `get` with `Get::Take`.
  template <class T = Tensor>
  T take(const Text &key, Timeout timeout = {}, Get how = Get::View) const {
    return get<T>(key, timeout, how | Get::Take);
  }

  /// Takes the object that was sealed first among those whose keys start with `prefix`, which makes
  /// the prefix a queue. `dlf::stored` tells the key.
  template <class T = Tensor>
  std::optional<T> try_take_oldest(const Text &prefix, Timeout timeout = {},
                                   Get how = Get::View) const {
    return fetch<T>(false, timeout, how, dlf_store_take_oldest, prefix.c_str());
  }

  /// The same, where a miss throws.
  template <class T = Tensor>
  T take_oldest(const Text &prefix, Timeout timeout = {}, Get how = Get::View) const {
    return *fetch<T>(true, timeout, how, dlf_store_take_oldest, prefix.c_str());
  }

  /// Waits until `needed` of the keys, by default all, exist at once. Returns those that do, which
  /// after a timeout are fewer.
  std::vector<std::string> wait(const std::vector<std::string> &keys, Timeout timeout = forever,
                                std::optional<std::size_t> needed = std::nullopt) const {
    const std::vector<Text> checked(keys.begin(), keys.end());
    std::vector<const char *> texts;
    for (const Text &key : checked) texts.push_back(key.c_str());
    const auto ready = std::make_unique<bool[]>(keys.size());
    const dlf_status status =
        dlf_store_wait(live(), keys.size(), texts.data(), needed.value_or(keys.size()),
                       timeout.milliseconds(), ready.get());
    if (status != DLF_E_TIMEOUT) check(status);
    std::vector<std::string> present;
    for (std::size_t i = 0; i < keys.size(); i++)
      if (ready[i]) present.push_back(keys[i]);
    return present;
  }

  /// Removes a key, and says whether it was there. Its readers keep their tensors.
  bool remove(const Text &key) const {
    const dlf_status status = dlf_store_remove(live(), key.c_str());
    if (status != DLF_E_NOT_FOUND) check(status);
    return status == DLF_OK;
  }

  bool contains(const Text &key) const {
    bool found = false;
    check(dlf_store_contains(live(), key.c_str(), &found));
    return found;
  }

  /// The number of keys.
  std::size_t size() const {
    std::size_t count = 0;
    check(dlf_store_count(live(), &count));
    return count;
  }

  /// The objects whose keys start with `prefix`, in the order of their sealing.
  std::vector<StoreEntry> list(const Text &prefix = "") const {
    dlf_store_listing *listing = nullptr;
    check(dlf_store_list(live(), prefix.c_str(), &listing));
    return detail::read(detail::Owned<dlf_store_listing, dlf_store_listing_free>(listing).get());
  }

  /// The store's limits and use, and which process pins what.
  StoreStatistics stats() const {
    dlf_store_statistics *raw = nullptr;
    check(dlf_store_stats(live(), &raw));
    return detail::read(detail::Owned<dlf_store_statistics, dlf_store_statistics_free>(raw).get());
  }

  /// Subscribes to what happens from now on to the keys that start with `prefix`.
  Subscription subscribe(const Text &prefix = "") const {
    dlf_subscription *subscription = nullptr;
    check(dlf_store_subscribe(live(), prefix.c_str(), &subscription));
    return Subscription(subscription);
  }

 private:
  Store(const char *name, std::uint32_t flags, const StoreOptions &options) {
    dlf_store_options raw{};
    raw.struct_size = sizeof raw;
    raw.flags = flags;
    if (options.temporary) raw.flags |= DLF_STORE_TEMPORARY;
    raw.capacity = options.capacity;
    raw.max_objects = options.max_objects;
    raw.max_clients = options.max_clients;
    raw.permissions = options.permissions;
    dlf_store *store = nullptr;
    check(dlf_store_open(name, &raw, &store));
    handle_.reset(store);
  }

  dlf_store *live() const {
    if (!handle_) throw Error(DLF_E_INVALID, "the store is null: it was moved from, or never set");
    return handle_.get();
  }

  static dlf_put_options to_c(const PutOptions &options) noexcept {
    dlf_put_options raw{};
    raw.struct_size = sizeof raw;
    if (options.replace) raw.flags |= DLF_PUT_REPLACE;
    if (options.evictable) raw.flags |= DLF_PUT_EVICTABLE;
    raw.timeout_ms = options.timeout.milliseconds();
    raw.metadata = options.metadata.data();
    raw.metadata_size = options.metadata.size();
    return raw;
  }

  // Calls a C function that gives a tensor or a bundle, and accepts the kinds that `T` can hold.
  template <class T, class Function, class... Which>
  std::optional<T> fetch(bool required, Timeout timeout, Get how, Function function,
                         Which... which) const {
    constexpr bool is_tensor = std::is_same_v<T, Tensor>, is_bundle = std::is_same_v<T, Bundle>;
    static_assert(is_tensor || is_bundle || std::is_same_v<T, Object>,
                  "a store gives a dlf::Tensor, a dlf::Bundle or a dlf::Object");
    dlf_tensor *tensor = nullptr;
    dlf_bundle *bundle = nullptr;
    const dlf_status status =
        function(live(), which..., static_cast<std::uint32_t>(how), timeout.milliseconds(),
                 is_bundle ? nullptr : &tensor, is_tensor ? nullptr : &bundle);
    // A timeout without a wait is a stalled store, and not a miss.
    if (!required && status == (timeout.milliseconds() == 0 ? DLF_E_NOT_FOUND : DLF_E_TIMEOUT))
      return std::nullopt;
    check(status);
    const auto give = [](auto *made, auto **out) { return *out = made, DLF_OK; };
    if constexpr (!is_bundle)
      if (tensor) return T(Tensor::from_call(give, tensor));
    if constexpr (!is_tensor)
      if (bundle) return T(Bundle::from_call(give, bundle));
    return std::nullopt;
  }

  detail::Owned<dlf_store, dlf_store_close> handle_;
};

}  // namespace dlf

#endif
