// Files: mapping raw ones, and opening those with a format as views.
#ifndef DLFERRY_FILE_HPP
#define DLFERRY_FILE_HPP

#include "bundle.hpp"

namespace dlf {

/// How a file is mapped.
enum class Mode : std::uint32_t {
  Read = DLF_MAP_READ,        ///< Read-only.
  Private = DLF_MAP_PRIVATE,  ///< Writable and copy-on-write: the file never changes.
  Shared = DLF_MAP_SHARED,    ///< Writes reach the file.
  Create = DLF_MAP_CREATE,    ///< For `map` only: as `Shared`, on a new file of zeros.
};

/// Whether a member that cannot be a view is copied, or is `DLF_E_NEEDS_COPY`.
enum class Copy : std::uint32_t { IfNeeded = 0, Never = DLF_FILE_NO_COPY };

namespace detail {

constexpr std::uint32_t mode_bits(Mode mode, Copy copy = Copy::IfNeeded) noexcept {
  return static_cast<std::uint32_t>(mode) | static_cast<std::uint32_t>(copy);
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

/// Opens a .npy (one member, named ""), .npz, .safetensors or .t7 file, or a sharded checkpoint by
/// its index or folder. Only headers are read.
inline Bundle open(const Text &path, Mode mode = Mode::Read, Copy copy = Copy::IfNeeded) {
  return Bundle::from_call(dlf_file_open, path.c_str(), detail::mode_bits(mode, copy));
}

}  // namespace dlf

#endif
