// Adding rows to a .npy file.
#ifndef DLFERRY_APPENDER_HPP
#define DLFERRY_APPENDER_HPP

#include "tensor.hpp"

namespace dlf {

/// How to append. Set its fields by name, since more may be added.
struct AppendOptions {
  /// Every flush waits for the disk, so that the rows survive a power cut.
  bool sync = false;
  /// Continues a file that was cut short, after as many whole rows as it has.
  bool whole_rows = false;
};

/// The one writer of a .npy file that grows along its first axis. After a kill at any moment, the file
/// has whole rows, and every one that was flushed. Only one thread may use it at a time.
///
/// Destroying it flushes, but only `close` can report a failure.
class Appender : public detail::Object<Appender, dlf_appender, dlf_appender_close> {
 public:
  /// Makes a file of no rows, or continues one that has such rows. `shape` is that of one row.
  static Appender open(const Text &path, dlf_dtype dtype, Dims shape, const AppendOptions &options = {}) {
    return from_call(dlf_appender_open, path.c_str(), dtype, detail::rank(shape.size()), shape.data(),
                     flags(options));
  }

  /// Continues a file that is there, with its own dtype and shape.
  static Appender resume(const Text &path, const AppendOptions &options = {}) {
    return from_call(dlf_appender_open, path.c_str(), dlf_dtype{0}, -1, nullptr, flags(options));
  }

  /// Adds one row, of any strides, cast as `Tensor::copy_from` does. After a failure it is not added.
  void append(const Tensor &row) { check(dlf_appender_append(live(), row.get())); }
  /// Adds the rows along a tensor's first axis: all of them, or after a failure none.
  void extend(const Tensor &rows) { check(dlf_appender_extend(live(), rows.get())); }

  /// Writes and counts every row, so that they survive a kill, and a reader sees them.
  void flush() { check(dlf_appender_flush(live(), 0)); }
  /// As `flush`, and waits for the disk, as every later flush then does.
  void sync() { check(dlf_appender_flush(live(), DLF_APPEND_SYNC)); }
  /// Flushes, and leaves this object null even if that throws. A second call does nothing.
  void close() { check(dlf_appender_close(release())); }

  /// The number of rows, with those that are not flushed.
  std::uint64_t size() const { return dlf_appender_count(live()); }
  dlf_dtype dtype() const { return row().dtype; }
  /// That of one row. It is valid until the appender is closed.
  Dims shape() const {
    const dlf_desc desc = row();
    return Dims(desc.shape, static_cast<std::size_t>(desc.ndim));
  }

 private:
  static std::uint32_t flags(const AppendOptions &options) noexcept {
    return (options.sync ? DLF_APPEND_SYNC : 0u) | (options.whole_rows ? DLF_APPEND_WHOLE_ROWS : 0u);
  }

  dlf_desc row() const {
    dlf_desc desc{};
    check(dlf_appender_describe(live(), &desc));
    return desc;
  }
};

}  // namespace dlf

#endif
