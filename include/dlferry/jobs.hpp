// Statistics, comparison and conversion of bundles of any size, in bounded memory.
#ifndef DLFERRY_JOBS_HPP
#define DLFERRY_JOBS_HPP

#include "file.hpp"

namespace dlf {

/// A summary of a tensor. NaN and infinities are counted, and are left out of the other figures, which
/// are NaN if no element is finite. A complex number counts as its magnitude.
struct Stats {
  std::uint64_t elements = 0, zeros = 0, nan = 0, infinite = 0;
  /// An integer of more than 53 bits is rounded. The standard deviation is that of the population.
  double min = 0, max = 0, mean = 0, deviation = 0;
  /// The lowest value of each bin. There are fewer than were asked for if the values are few.
  std::vector<double> edges = {};
  /// The elements in each bin.
  std::vector<std::uint64_t> counts = {};
};

/// What a finding is about.
enum class Subject : std::int32_t {
  Tensor = DLF_SUBJECT_TENSOR,
  Skipped = DLF_SUBJECT_SKIPPED,  ///< Something that a file holds besides its tensors.
  Tree = DLF_SUBJECT_TREE,        ///< A tree's structure or plain values.
  Metadata = DLF_SUBJECT_METADATA,
  Unreadable = DLF_SUBJECT_UNREADABLE,  ///< It could not be read, and so was not compared.
};

/// One way in which two bundles differ, or one thing that a conversion left out.
struct Finding {
  Subject subject;
  /// The name of the tensor or the entry, the key of the metadata, or the place in the tree.
  std::string name;
  /// What was found, for people.
  std::string text;
  /// How many of a tensor's elements differ.
  std::uint64_t elements = 0;
  /// The largest difference among those, apart from NaNs.
  double largest = 0;
};

/// How to compare. Set its fields by name, since more may be added.
struct DiffOptions {
  /// Elements match if |a - b| <= atol + rtol * |b|.
  double atol = 0, rtol = 0;
  /// Counts NaN as different from NaN.
  bool nan_differs = false;
  /// Lets tensors of different dtypes match if their values do.
  bool ignore_dtype = false;
  /// Compares the metadata too.
  bool metadata = false;
  /// Stops at the first difference, whose count of elements is then not complete.
  bool first = false;
  /// Names, or shell patterns such as "encoder.*.weight". A tensor is chosen if it matches one of `only`,
  /// or that is empty, and none of `exclude`. A pattern of `only` that matches nothing throws.
  std::vector<std::string> only = {}, exclude = {};
};

/// How to convert. Set its fields by name, since more may be added.
struct ConvertOptions {
  /// The format, the dtype and the rest. Its metadata is added to that of the inputs.
  SaveOptions save = {};
  /// As those of `DiffOptions`.
  std::vector<std::string> only = {}, exclude = {};
  /// The part of each tensor to take from each input, as NumPy writes an index: "0:2,::4".
  std::string slice = {};
  /// Joins the tensors of one name along their first axis.
  bool concat = false;
  /// The name to give a single tensor. Without it, it keeps its own, or else gets its file's.
  std::optional<std::string> name = {};
  /// What to take off the front of the names that have it, such as "model.".
  std::string strip_prefix = {};
};

namespace detail {

// Calls a C function whose last parameter is a new list of findings, and copies them.
template <class Function, class... Arguments>
std::vector<Finding> findings_of(Function function, Arguments... arguments) {
  dlf_findings *list = nullptr;
  check(function(arguments..., &list));
  const Owned<dlf_findings, dlf_findings_free> owned(list);
  std::vector<Finding> all;
  while (const dlf_finding *raw = dlf_findings_get(list, all.size()))
    all.push_back({static_cast<Subject>(raw->subject), raw->name, raw->text, raw->elements, raw->largest});
  return all;
}

}  // namespace detail

/// Summarises a member, with a histogram of at most `bins` bins.
inline Stats stats(const Bundle &bundle, const Text &name = "", std::size_t bins = 10) {
  std::vector<double> edges(bins);
  std::vector<std::uint64_t> counts(bins);
  dlf_summary raw{};
  check(dlf_bundle_stats(bundle.get(), name.c_str(), bins, edges.data(), counts.data(), &raw));
  edges.resize(raw.bins);
  counts.resize(raw.bins);
  return {raw.elements, raw.zeros, raw.nan,       raw.infinite,     raw.min,
          raw.max,      raw.mean,  raw.deviation, std::move(edges), std::move(counts)};
}

/// Each way in which two bundles differ, with their tensors paired by name. They match if there is none.
[[nodiscard]] inline std::vector<Finding> diff(const Bundle &a, const Bundle &b,
                                               const DiffOptions &options = {}) {
  const auto only = detail::c_strings(options.only), exclude = detail::c_strings(options.exclude);
  dlf_diff_options raw{};
  raw.struct_size = sizeof raw;
  if (options.nan_differs) raw.flags |= DLF_DIFF_NAN_DIFFERS;
  if (options.ignore_dtype) raw.flags |= DLF_DIFF_IGNORE_DTYPE;
  if (options.metadata) raw.flags |= DLF_DIFF_METADATA;
  if (options.first) raw.flags |= DLF_DIFF_FIRST;
  raw.atol = options.atol;
  raw.rtol = options.rtol;
  raw.filter = {only.data(), only.size(), exclude.data(), exclude.size()};
  return detail::findings_of(dlf_diff, a.get(), b.get(), &raw);
}

/// Writes the tensors of `{a, b}`, or of a container of bundles, as one file, and says what was left
/// out. The metadata and a tree go with them where the format allows.
template <class Inputs = std::initializer_list<Borrowed<Bundle>>>
std::vector<Finding> convert(const Inputs &inputs, const Text &path, const ConvertOptions &options = {}) {
  std::vector<const dlf_bundle *> handles;
  for (const auto &input : inputs) handles.push_back(Borrowed<Bundle>(input).get().get());
  const auto only = detail::c_strings(options.only), exclude = detail::c_strings(options.exclude);
  const Text slice = options.slice, name = options.name.value_or(""), prefix = options.strip_prefix;
  dlf_convert_options raw{};
  raw.struct_size = sizeof raw;
  if (options.concat) raw.flags |= DLF_CONVERT_CONCAT;
  if (options.name) raw.name = name.c_str();
  if (!options.strip_prefix.empty()) raw.strip_prefix = prefix.c_str();
  raw.slice = slice.c_str();
  raw.filter = {only.data(), only.size(), exclude.data(), exclude.size()};
  return detail::with_save_options(options.save, [&](auto *save) {
    raw.save = save;
    return detail::findings_of(dlf_convert, handles.size(), handles.data(), path.c_str(), &raw);
  });
}

/// The same for one bundle.
inline std::vector<Finding> convert(const Bundle &input, const Text &path,
                                    const ConvertOptions &options = {}) {
  return convert<>({input}, path, options);
}

}  // namespace dlf

#endif
