// Files that are filled in place.
#ifndef DLFERRY_FILE_DRAFT_HPP
#define DLFERRY_FILE_DRAFT_HPP

#include "file.hpp"

namespace dlf {

/// A new file that has no name until it is committed. Destroying it first leaves what is at its path as
/// it was.
class FileDraft : public detail::Object<FileDraft, dlf_draft, dlf_draft_close> {
 public:
  /// Its members, as writable views that start as zeros. They outlive the draft, and after a commit they
  /// still write to the file.
  Bundle bundle() const { return Bundle::from_call(dlf_draft_bundle, live()); }
  /// The member named "", which is the one of a .npy file.
  Tensor tensor() const { return bundle()[""]; }

  /// Gives the file its name, and leaves this object null even if that throws.
  void commit() {
    live();
    check(dlf_draft_commit(release()));
  }
};

/// Declares a .npy or safetensors file, and takes its room on the disk:
/// `{{"images", DLF_UINT8, {1000, 28, 28}}, {"labels", DLF_INT64, {1000}}}`.
[[nodiscard]] inline FileDraft create(const Text &path, const std::vector<NewMember> &members,
                                      const SaveOptions &options = {}) {
  return detail::with_save_options(options, [&](auto *raw) {
    return detail::with_declared(members, [&](auto... arrays) {
      return FileDraft::from_call(dlf_file_create, path.c_str(), arrays..., raw);
    });
  });
}

/// The same for one tensor, named "".
[[nodiscard]] inline FileDraft create(const Text &path, dlf_dtype dtype, Dims shape,
                                      const SaveOptions &options = {}) {
  return create(path, {NewMember{"", dtype, {shape.begin(), shape.end()}}}, options);
}

}  // namespace dlf

#endif
