// Files: mapping raw ones, opening those with a format as views, and saving.
#ifndef DLFERRY_FILE_HPP
#define DLFERRY_FILE_HPP

#include <exception>
#include <ostream>

#include "bundle.hpp"

namespace dlf {

/// How a file is mapped.
enum class Mode : std::uint32_t {
  Read = DLF_MAP_READ,        ///< Read-only.
  Private = DLF_MAP_PRIVATE,  ///< Writable and copy-on-write: the file never changes.
  Shared = DLF_MAP_SHARED,    ///< Writes reach the file.
  Create = DLF_MAP_CREATE,    ///< For `map` only: as `Shared`, on a new file of zeros.
};

/// When getting a member copies it.
enum class Copy : std::uint32_t {
  IfNeeded = 0,              ///< If it is compressed, byte-swapped, text or not aligned.
  Never = DLF_FILE_NO_COPY,  ///< Such a member is `DLF_E_NEEDS_COPY`.
  Always = DLF_FILE_COPY,    ///< So that no tensor depends on the file or the bytes.
};

/// What is done with a member that is not aligned to its element.
enum class Unaligned : std::uint32_t {
  Copy = 0,
  View = DLF_FILE_UNALIGNED,  ///< It can be copied, printed and exported, but has no accessor.
};

/// What opening a file checks.
enum class Verify : std::uint32_t {
  Headers = 0,
  /// It reads all of an .npz or a PyTorch file. Views are not checked otherwise.
  Checksums = DLF_FILE_VERIFY,
};

/// What is done with a .npy file that was cut short.
enum class Truncated : std::uint32_t {
  Refuse = 0,
  WholeRows = DLF_FILE_WHOLE_ROWS,  ///< It opens, for as many whole rows as it has.
};

/// How to save. Set its fields by name, since more may be added.
struct SaveOptions {
  /// "npy", "npz", "safetensors", "t7" or "raw". If it is empty, the path's extension decides.
  std::string format;
  /// A JSON object, or empty.
  std::string metadata;
  /// For safetensors: an index, and shards with at most this many bytes of data. 0 is one file.
  std::uint64_t shard_bytes = 0;
  /// Deflates the members of an .npz file.
  bool compress = false;
  /// Waits for the disk. Without it a save is still atomic, but not across a power cut.
  bool sync = true;
  /// Without it, an existing file or checkpoint is `DLF_E_EXISTS`.
  bool overwrite = true;
  /// Casts as it saves, unless this is 0. A floating-point dtype applies to the floating-point tensors,
  /// or to all if there is none. Any other applies to all.
  dlf_dtype dtype = 0;
  /// Applies `dtype` to every tensor, integers and booleans too.
  bool cast_all = false;
  /// An opened file, borrowed, whose own metadata is saved too, under that of `metadata`.
  const Bundle *keep_metadata = nullptr;
};

/// The bytes of a size such as "4096", "10MB" (powers of 1000), "1.5GiB" or "2G" (powers of 1024).
inline std::uint64_t parse_size(const Text &text) {
  std::uint64_t bytes = 0;
  check(dlf_parse_size(text.c_str(), &bytes));
  return bytes;
}

namespace detail {

template <class... Flags>
constexpr std::uint32_t mode_bits(Flags... flags) noexcept {
  return (static_cast<std::uint32_t>(flags) | ...);
}

// Calls `function(options)` with what the C interface takes.
template <class Function>
auto with_save_options(const SaveOptions &options, Function function) {
  const Text format = options.format, metadata = options.metadata;
  dlf_save_options raw{};
  raw.struct_size = sizeof raw;
  if (options.compress) raw.flags |= DLF_SAVE_COMPRESS;
  if (!options.sync) raw.flags |= DLF_SAVE_NO_SYNC;
  if (!options.overwrite) raw.flags |= DLF_SAVE_NO_OVERWRITE;
  if (options.cast_all) raw.flags |= DLF_SAVE_CAST_ALL;
  if (!options.format.empty()) raw.format = format.c_str();
  if (!options.metadata.empty()) raw.metadata = metadata.c_str();
  raw.shard_bytes = options.shard_bytes;
  raw.dtype = options.dtype;
  if (options.keep_metadata) {
    raw.keep_metadata = options.keep_metadata->get();
    // C would take NULL for no bundle, and the metadata would be lost in silence.
    if (!raw.keep_metadata) throw Error(DLF_E_INVALID, "the bundle of keep_metadata is null");
  }
  return function(&raw);
}

}  // namespace detail

/// Maps row-major elements from byte `offset` of a file. One extent may be -1: the rest of it.
inline Tensor map(const Text &path, dlf_dtype dtype, Dims shape, Mode mode = Mode::Read,
                  std::uint64_t offset = 0) {
  return Tensor::from_call(dlf_map, path.c_str(), detail::mode_bits(mode), offset, dtype,
                           detail::rank(shape.size()), shape.data());
}

/// Waits until the writes to a shared mapping are on the disk.
inline void flush(const Tensor &tensor) { check(dlf_flush(tensor.get())); }

/// Opens a .npy (one member, named ""), .npz, .safetensors, PyTorch, GGUF or .t7 file, or a sharded
/// checkpoint by its index, first part or folder. Only headers are read, unless `verify` asks for more.
inline Bundle open(const Text &path, Mode mode = Mode::Read, Copy copy = Copy::IfNeeded,
                   Unaligned unaligned = Unaligned::Copy, Verify verify = Verify::Headers,
                   Truncated truncated = Truncated::Refuse) {
  return Bundle::from_call(dlf_file_open, path.c_str(),
                           detail::mode_bits(mode, copy, unaligned, verify, truncated));
}

/// The same from a contiguous uint8 tensor, which the members view and keep alive.
inline Bundle open_bytes(const Tensor &bytes, Mode mode = Mode::Read, Copy copy = Copy::IfNeeded,
                         Unaligned unaligned = Unaligned::Copy, Verify verify = Verify::Headers,
                         Truncated truncated = Truncated::Refuse) {
  return Bundle::from_call(dlf_file_open_bytes, bytes.get(),
                           detail::mode_bits(mode, copy, unaligned, verify, truncated));
}

/// Saves tensors of any strides. If it fails or is killed, what was at the path stays whole.
inline void save(const Text &path, const Members &members, const SaveOptions &options = {}) {
  detail::with_save_options(options, [&](auto *raw) {
    members.with_arrays([&](auto... arrays) { check(dlf_save(path.c_str(), arrays..., raw)); });
  });
}

/// Saves a tree, which `Bundle::unpack` gives back and a .npy file cannot hold.
inline void save(const Text &path, const Tree &tree, const SaveOptions &options = {}) {
  detail::with_save_options(options, [&](auto *raw) {
    tree.with_nodes([&](auto... nodes) { check(dlf_save_tree(path.c_str(), nodes..., raw)); });
  });
}

/// Saves one tensor, named "", as a .npy file holds.
inline void save(const Text &path, const Tensor &tensor, const SaveOptions &options = {}) {
  save(path, Members{{"", tensor}}, options);
}

/// A file's contents, as a uint8 tensor of one axis. `format` replaces that of the options.
inline Tensor save_bytes(std::string format, const Members &members, SaveOptions options = {}) {
  options.format = std::move(format);
  return detail::with_save_options(options, [&](auto *raw) {
    return members.with_arrays(
        [&](auto... arrays) { return Tensor::from_call(dlf_save_bytes, arrays..., raw); });
  });
}

/// The same for a tree. As a template, it leaves `{}` to mean no members.
template <class = void>
Tensor save_bytes(std::string format, const Tree &tree, SaveOptions options = {}) {
  options.format = std::move(format);
  return detail::with_save_options(options, [&](auto *raw) {
    return tree.with_nodes(
        [&](auto... nodes) { return Tensor::from_call(dlf_save_tree_bytes, nodes..., raw); });
  });
}

namespace detail {

/// Calls `save(write, context, options)`, and throws what the stream threw before any other failure.
template <class Save>
void save_through(std::ostream &stream, std::string format, SaveOptions options, Save save) {
  struct Sink {
    std::ostream &stream;
    std::exception_ptr failure;
  } sink{stream, nullptr};
  const dlf_write_fn write = [](void *context, const void *bytes, std::size_t size) {
    Sink &to = *static_cast<Sink *>(context);
    try {
      return to.stream.write(static_cast<const char *>(bytes), static_cast<std::streamsize>(size)) ? 0 : 1;
    } catch (...) {
      to.failure = std::current_exception();
      return 1;
    }
  };
  options.format = std::move(format);
  with_save_options(options, [&](auto *raw) {
    const dlf_status status = save(write, &sink, raw);
    if (sink.failure) std::rethrow_exception(sink.failure);
    check(status);
  });
}

}  // namespace detail

/// Writes a file to a binary stream, which need not seek, with no copy of the whole.
inline void save_stream(std::ostream &stream, std::string format, const Members &members,
                        SaveOptions options = {}) {
  detail::save_through(stream, std::move(format), std::move(options), [&](auto write, void *sink, auto *raw) {
    return members.with_arrays([&](auto... arrays) { return dlf_save_stream(write, sink, arrays..., raw); });
  });
}

/// The same for a tree. As a template, it leaves `{}` to mean no members.
template <class = void>
void save_stream(std::ostream &stream, std::string format, const Tree &tree, SaveOptions options = {}) {
  detail::save_through(stream, std::move(format), std::move(options), [&](auto write, void *sink, auto *raw) {
    return tree.with_nodes([&](auto... nodes) { return dlf_save_tree_stream(write, sink, nodes..., raw); });
  });
}

}  // namespace dlf

#endif
