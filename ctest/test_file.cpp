// Files from C++: mapping, opening, reading, saving, filling, comparing and converting.
#include <dlferry.hpp>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <thread>

#include "check.h"

#ifndef _WIN32
#include <signal.h>
#include <sys/resource.h>
#endif

using dlf::Appender;
using dlf::Bundle;
using dlf::Copy;
using dlf::Dims;
using dlf::Error;
using dlf::Mode;
using dlf::Origin;
using dlf::Tensor;

static const std::filesystem::path samples = "tests/data/files", checkpoints = "tests/data/checkpoints";

#define CHECK_PRINTS(tensor, text) CHECK_TEXT((tensor).to_string().c_str(), text)

static void each_mapping_mode_keeps_its_promise() {
  const std::string path = scratch("raw.bin");
  Tensor created = dlf::map(path, DLF_INT16, {4}, Mode::Create);
  created.at<int16_t>(3) = 7;
  dlf::flush(created);
  dlf::map(path, DLF_INT16, {4}, Mode::Private).at<int16_t>(1) = 8;
  dlf::map(path, DLF_INT16, {4}, Mode::Shared).at<int16_t>(2) = 9;
  Tensor rest = dlf::map(path, DLF_INT16, {-1}, Mode::Read, 2);
  CHECK_PRINTS(rest, "[0 9 7]");
  CHECK(rest.origin() == Origin::Mapped && rest.is_read_only());
  CHECK_THROWS(dlf::map(path, DLF_INT16, {4}, Mode::Create), Error, "raw.bin");
}

static void a_bundle_describes_its_members_which_outlive_it() {
  Bundle file = dlf::open(samples / "fortran.npy");
  CHECK(file.size() == 1 && file.names() == std::vector<std::string>{""});
  CHECK(file.contains("") && !file.contains("absent") && file.metadata() == "{}");
  const dlf_desc desc = file.describe("");
  CHECK(desc.dtype == DLF_FLOAT32 && Dims(desc.strides, 3) == Dims({1, 3, 12}));
  CHECK_THROWS(file["absent"], Error, "no member is named \"absent\"");
  Tensor t = file[""];
  const std::string before = t.to_string();
  file = Bundle();
  CHECK(t.origin() == Origin::Mapped && t.to_string() == before);
  CHECK_THROWS(file.size(), Error, "null");
}

static void a_member_that_cannot_be_a_view_is_copied_or_refused() {
  CHECK(dlf::open(samples / "big_endian.npy")[""].origin() == Origin::Allocated);
  CHECK_THROWS(dlf::open(samples / "big_endian.npy", Mode::Read, Copy::Never)[""], Error, "copy");
  const auto unpadded = samples / "unpadded.safetensors";
  CHECK_THROWS(dlf::open(unpadded, Mode::Read, Copy::Never)["ids"], Error, "not aligned");
  CHECK(dlf::open(unpadded, Mode::Read, Copy::Never, dlf::Unaligned::View)["ids"].origin() == Origin::Mapped);
  Bundle strings = dlf::open(samples / "class_names.npy");
  CHECK(strings.contains(""));
  CHECK_THROWS(strings[""], Error, "string");
}

static void a_bundle_lists_what_was_skipped_and_is_verified_on_request() {
  Bundle file = dlf::open(samples / "rezipped.npz");
  const std::vector<dlf::Skipped> skipped = file.skipped();
  CHECK(skipped.size() == 3 && skipped[2].name == "data/.DS_Store" && !skipped[2].cause.empty());
  CHECK_EQ(file.skipped_bytes(0).at<const uint8_t>(1), 5);
  Tensor bytes = dlf::save_bytes("npz", {{"x", Tensor::wrap(std::string(500, 'x'))}});
  bytes.at<uint8_t>(300) ^= 1;
  CHECK_EQ(dlf::open_bytes(bytes).size(), 1);
  CHECK_THROWS(dlf::open_bytes(bytes, Mode::Read, Copy::Never, dlf::Unaligned::Copy, dlf::Verify::Checksums),
               Error, "CRC-32");
}

static void a_path_is_taken_whole_or_refused() {
  CHECK_EQ(dlf::open(samples / U"données d'été 2024.npy").size(), 1);
  CHECK_EQ(dlf::open(std::string_view("tests/data/files/int8.npy!", 25)).size(), 1);
  CHECK_THROWS(dlf::open(std::string("tests/data/files/int8.npy\0x", 27)), Error, "NUL");
  CHECK_THROWS(dlf::open(scratch("absent.npy")), Error, "absent.npy");
}

// Windows itself stops at 260 characters, unless a path is handed to it in a special form.
static void a_path_may_be_long_and_in_any_script() {
  const std::string path = scratch((std::string(230, 'x') + "-温度.npy").c_str());
  dlf::save(path, Tensor::zeros<float>({2}));
  CHECK_PRINTS(dlf::open(std::filesystem::u8path(path))[""], "[0 0]");
  CHECK_THROWS(dlf::open(std::filesystem::u8path("absent-温度.npy")), Error, "absent-温度.npy");
}

static Tensor matrix() { return Tensor::wrap(std::vector<float>{1, 2, 3, 4, 5, 6}, {3, 2}); }

static void every_format_round_trips_through_a_path_and_through_bytes() {
  const Tensor weights = matrix().transpose(0, 1).flip(1), step = Tensor::zeros<int64_t>({1});
  for (const std::string format : {"npz", "safetensors", "t7"}) {
    const std::string path = scratch(("model." + format).c_str());
    dlf::save(path, {{"weights", weights}, {"étape", step}});
    const Bundle files[] = {
        dlf::open(path),
        dlf::open_bytes(dlf::save_bytes(format, {{"weights", weights}, {"étape", step}}))};
    for (const Bundle &file : files) {
      CHECK(file.size() == 2 && file["étape"].dtype() == DLF_INT64);
      CHECK_PRINTS(file["weights"], "⎡5 3 1⎤\n⎣6 4 2⎦");
    }
  }
  dlf::save(scratch("one.npy"), weights);
  CHECK_PRINTS(dlf::open(scratch("one.npy"))[""], "⎡5 3 1⎤\n⎣6 4 2⎦");
}

static void members_and_trees_are_saved_to_a_stream() {
  std::ostringstream members, tree;
  dlf::save_stream(members, "safetensors", {{"m", matrix().flip(0)}});
  CHECK_PRINTS(dlf::open_bytes(Tensor::wrap(members.str()).bitcast(DLF_UINT8))["m"], "⎡5 6⎤\n⎢3 4⎥\n⎣1 2⎦");
  dlf::save_stream(tree, "npz", dlf::open_bytes(dlf::save_bytes("npz", {{"m", matrix()}})).unpack());
  CHECK(dlf::open_bytes(Tensor::wrap(tree.str()).bitcast(DLF_UINT8))["m"].numel() == 6);

  struct : std::streambuf {
    std::streamsize xsputn(const char *, std::streamsize) override { throw std::length_error("no room"); }
  } full;
  std::ostream quiet(&full), loud(&full);
  loud.exceptions(std::ios::badbit);
  CHECK_THROWS(dlf::save_stream(quiet, "npy", {{"", matrix()}}), Error, "cannot write to the stream");
  CHECK_THROWS(dlf::save_stream(loud, "npy", {{"", matrix()}}), std::length_error, "no room");
}

static void members_view_the_bytes_that_they_were_opened_from() {
  std::ifstream stream(samples / "bf16.safetensors", std::ios::binary);
  Tensor bytes = Tensor::wrap(std::string(std::istreambuf_iterator<char>(stream), {}));
  Tensor view = dlf::open_bytes(bytes)["weight"];
  Tensor copy = dlf::open_bytes(bytes, Mode::Private, Copy::Always)["weight"];
  const auto inside = [&](const Tensor &t) {
    return uintptr_t(t.data()) - uintptr_t(bytes.data()) < bytes.nbytes();
  };
  CHECK(inside(view) && view.is_read_only());
  CHECK(!inside(copy) && !copy.is_read_only());
  CHECK_THROWS(dlf::open_bytes(bytes.slice(0, 0, 20)), Error, "truncated");
  bytes = Tensor();
  const std::string expected = dlf::open(samples / "bf16.safetensors")["weight"].to_string();
  CHECK(view.to_string() == expected && copy.to_string() == expected);
}

static void each_save_option_reaches_the_file() {
  std::map<std::string, Tensor> members;
  members["a"] = Tensor::zeros<float>({1000});
  members["b"] = matrix();
  dlf::SaveOptions options;
  options.compress = true;
  CHECK(dlf::save_bytes("npz", members, options).numel() < 1000);
  CHECK(dlf::save_bytes("npz", members).numel() > 4000);

  const std::string path = scratch("sharded.safetensors");
  options = {};
  options.metadata = R"({"epoch": "3"})";
  options.shard_bytes = 4000;
  options.sync = false;
  dlf::save(path, members, options);
  CHECK(std::filesystem::exists(path + ".index.json"));
  CHECK(dlf::open(path).size() == 2);
  CHECK(dlf::open(path).metadata().find("epoch") != std::string::npos);

  options = {};
  options.format = "npz";
  options.overwrite = false;
  dlf::save(scratch("plain"), members, options);
  CHECK_THROWS(dlf::save(scratch("plain"), matrix(), options), Error, "plain");
  CHECK(dlf::open(scratch("plain")).contains("b"));
}

static void saving_over_a_viewed_file_works_and_a_refused_save_changes_nothing() {
  const std::string path = scratch("viewed.npy");
  dlf::save(path, matrix());
  Tensor old = dlf::open(path)[""];
  dlf::save(path, old.select(1, 0));
  CHECK_THROWS(dlf::save(path, old.copy(DLF_BFLOAT16)), Error, "bfloat16");
  CHECK_THROWS(dlf::save(path, Tensor()), Error, "null");
  CHECK_PRINTS(old, "⎡1 2⎤\n⎢3 4⎥\n⎣5 6⎦");
  CHECK_PRINTS(dlf::open(path)[""], "[1 3 5]");
}

static void a_save_casts_and_keeps_metadata() {
  Bundle source = dlf::open(checkpoints / "tiny.gguf");
  const dlf::Members members = {{"w", matrix()}, {"ids", Tensor::zeros<int8_t>({1})}};
  // A program may give only the first fields, by position.
  dlf::SaveOptions options = {"", "", 0, false, true, true};
  options.dtype = DLF_FLOAT16;
  options.keep_metadata = &source;
  const Bundle saved = dlf::open_bytes(dlf::save_bytes("npz", members, options));
  CHECK(saved["w"].dtype() == DLF_FLOAT16 && saved["ids"].dtype() == DLF_INT8);
  CHECK(saved.metadata().find("llama") != std::string::npos);
  options.cast_all = true;
  CHECK_EQ(dlf::open_bytes(dlf::save_bytes("npz", members, options))["ids"].dtype(), DLF_FLOAT16);
  source = Bundle();
  CHECK_THROWS(dlf::save_bytes("npz", members, options), Error, "keep_metadata is null");
  CHECK_EQ(dlf::parse_size("10MB"), 10000000);
  CHECK_THROWS(dlf::parse_size("lots"), Error, "expected a size");
}

static void a_pytorch_file_is_read_whole_or_by_member() {
  const Bundle file = dlf::open(checkpoints / "training.pt");
  const dlf::Tree tree = file.read_all(DLF_FLOAT16).unpack();
  CHECK(tree["epoch"].as<int>() == 3 && tree["losses"].as<Tensor>().dtype() == DLF_FLOAT16);
  CHECK(file.read("column").origin() == Origin::Allocated);
  CHECK_EQ(file.read("column", DLF_INT8).at<int8_t>(3), 10);
  const Tensor both = Tensor::zeros<int>({4, 2});
  file.read_into({{"column", both.select(1, 1)}});
  CHECK_PRINTS(both.select(0, 2), "[0 7]");
  CHECK_THROWS(file.read_into({{"absent", both}}), Error, "absent");
}

static void a_quantised_member_has_an_encoding_and_raw_blocks() {
  const Bundle file = dlf::open(checkpoints / "tiny.gguf");
  CHECK(file.encoding("q8") == "Q8_0" && !file.encoding("norm"));
  CHECK(file["q8"].at<const float>(1, 0) == -254);
  CHECK(file.raw("q8").shape() == Dims({2, 34}));
}

static void a_triggered_flag_ends_a_read() {
  const Bundle file = dlf::open(checkpoints / "weights.pt");
  const dlf::Cancel flag;
  const dlf::Cancel::Scope scope(flag);
  flag.trigger();
  // A thread looks at its flag only now and then, and this read is short.
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  CHECK_THROWS(file.read("head.bias"), Error, "cancelled");
}

static void an_appender_flushes_when_it_is_told_closed_or_destroyed() {
  const std::string path = scratch("log.npy");
  const auto rows = [&] { return dlf::open(path).describe("").shape[0]; };
  Appender log = Appender::open(path, DLF_INT16, {2});
  log.extend(matrix());
  CHECK(log.size() == 3 && rows() == 0);
  log.flush();
  CHECK_EQ(rows(), 3);
  log.append(matrix().select(0, 0));
  log.sync();
  CHECK_EQ(rows(), 4);
  CHECK_THROWS(log.append(matrix()), Error, "[3, 2]");
  CHECK_THROWS(Appender::resume(path), Error, "log.npy");
  log.append(matrix().select(0, 1));
  log.close();
  log.close();
  CHECK(!log && rows() == 5);
  CHECK_THROWS(log.flush(), Error, "closed");
  {
    Appender again = Appender::resume(path);
    CHECK(again.dtype() == DLF_INT16 && again.shape() == Dims({2}));
    again.append(matrix().select(0, 2));
  }
  CHECK_PRINTS(dlf::open(path)[""].select(1, 0), "[1 3 5 1 3 5]");
}

static void closing_an_appender_reports_a_failure_and_destroying_one_does_not() {
#ifdef _WIN32
  skip("it needs a limit on the size of files");
#else
  Appender closed = Appender::open(scratch("closed.npy"), DLF_FLOAT32, {2});
  Appender destroyed = Appender::open(scratch("destroyed.npy"), DLF_FLOAT32, {2});
  closed.extend(matrix());
  destroyed.extend(matrix());
  rlimit usual;
  CHECK(getrlimit(RLIMIT_FSIZE, &usual) == 0 && signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
  const rlimit header_only = {std::filesystem::file_size(scratch("closed.npy")), usual.rlim_max};
  CHECK(setrlimit(RLIMIT_FSIZE, &header_only) == 0);
  destroyed = Appender();
  std::string failure;
  try {
    closed.close();
  } catch (const Error &error) {
    failure = error.what();
  }
  CHECK(setrlimit(RLIMIT_FSIZE, &usual) == 0);
  CHECK(!closed && failure.find("closed.npy") != std::string::npos);
  CHECK_EQ(Appender::resume(scratch("destroyed.npy")).size(), 0);
#endif
}

static void a_file_that_was_cut_short_gives_its_whole_rows_on_request() {
  const std::string path = scratch("cut.npy");
  dlf::save(path, matrix());
  std::filesystem::resize_file(path, std::filesystem::file_size(path) - 1);
  CHECK_THROWS(dlf::open(path), Error, "cut.npy");
  CHECK_PRINTS(dlf::open(path, Mode::Read, Copy::IfNeeded, dlf::Unaligned::Copy, dlf::Verify::Headers,
                         dlf::Truncated::WholeRows)[""],
               "⎡1 2⎤\n⎣3 4⎦");
  CHECK_THROWS(Appender::resume(path), Error, "cut.npy");
  dlf::AppendOptions options;
  options.whole_rows = true;
  CHECK_EQ(Appender::resume(path, options).size(), 2);
}

static void a_draft_becomes_a_file_only_if_it_is_committed() {
  const std::string one = scratch("filled.npy"), two = scratch("filled.safetensors");
  dlf::create(one, DLF_FLOAT32, {3, 2}).tensor().copy_from(matrix());
  CHECK(!std::filesystem::exists(one));
  dlf::FileDraft draft = dlf::create(one, DLF_INT8, {2});
  draft.tensor().at<int8_t>(1) = 7;
  draft.commit();
  CHECK_PRINTS(dlf::open(one)[""], "[0 7]");
  CHECK_THROWS(draft.commit(), Error, "null");

  dlf::SaveOptions options;
  options.metadata = R"({"by":"C++"})";
  draft = dlf::create(two, {{"x", DLF_INT32, {3}}, {"step", DLF_INT64, {}}}, options);
  draft.bundle()["x"].copy_from(matrix().select(1, 1));
  draft.commit();
  CHECK_PRINTS(dlf::open(two)["x"], "[2 4 6]");
  CHECK(dlf::open(two).metadata() == options.metadata);
}

static void stats_have_as_many_bins_as_were_filled() {
  const float nan = std::numeric_limits<float>::quiet_NaN(), infinity = std::numeric_limits<float>::infinity();
  const Tensor values = Tensor::wrap(std::vector<float>{0, 0, 0, 6, 6, 6, nan, infinity, infinity});
  const dlf::Stats found = dlf::stats(Bundle::of({{"x", values}}), "x", 2);
  CHECK(found.elements == 9 && found.zeros == 3 && found.nan == 1 && found.infinite == 2);
  CHECK(found.min == 0 && found.max == 6 && found.mean == 3 && found.deviation == 3);
  CHECK(found.edges == std::vector<double>({0, 3}) && found.counts == std::vector<uint64_t>({3, 3}));
  const dlf::Stats few = dlf::stats(Bundle::of({{"", Tensor::zeros<int>({5})}}));
  CHECK(few.edges.size() == 1 && few.counts == std::vector<uint64_t>{5});
  CHECK_THROWS(dlf::stats(Bundle()), Error, "bundle is NULL");
}

static void each_diff_option_changes_what_is_found() {
  const Tensor nan = Tensor::wrap(std::vector<double>{std::numeric_limits<double>::quiet_NaN()});
  const Bundle a = Bundle::of({{"x", matrix()}, {"y", matrix()}, {"z", nan}});
  dlf::SaveOptions noted;
  noted.metadata = R"({"k": 1})";
  const Bundle b = dlf::open_bytes(
      dlf::save_bytes("npz", {{"x", matrix().flip(1)}, {"y", matrix().copy(DLF_INT8)}, {"z", nan}}, noted));
  const dlf::Finding first = dlf::diff(a, b).at(0);
  CHECK(first.subject == dlf::Subject::Tensor && first.name == "x" && !first.text.empty());
  CHECK(first.elements == 6 && first.largest == 1);
  const auto found = [&](auto set) {
    dlf::DiffOptions options;
    set(options);
    std::string names;
    for (const dlf::Finding &finding : dlf::diff(a, b, options)) names += finding.name;
    return names;
  };
  CHECK(found([](auto &o) { o.atol = 0.5; }) == "xy" && found([](auto &o) { o.atol = 1; }) == "y");
  CHECK(found([](auto &o) { o.rtol = 1; }) == "y");
  CHECK(found([](auto &o) { o.nan_differs = true; }) == "xyz");
  CHECK(found([](auto &o) { o.ignore_dtype = true; }) == "x");
  CHECK(found([](auto &o) { o.metadata = true; }) == "xyk");
  CHECK(found([](auto &o) { o.first = true; }) == "x");
  CHECK(found([](auto &o) { o.only = {"y", "z"}; }) == "y");
  CHECK(found([](auto &o) { o.exclude = {"y"}; }) == "x");
}

static void a_conversion_takes_one_bundle_a_list_or_a_container() {
  const Bundle file = dlf::open(checkpoints / "tiny.gguf");
  dlf::ConvertOptions options;
  options.only = {"norm", "half"};
  options.exclude = {"h*"};
  const auto left_out = dlf::convert(file, scratch("norm.npy"), options);
  CHECK(left_out.size() == 1 && left_out[0].subject == dlf::Subject::Metadata);

  std::vector<Bundle> parts;
  parts.push_back(dlf::open(scratch("norm.npy")));
  options = {};
  options.save.dtype = DLF_INT8;
  options.slice = "1:";
  options.name = "tail";
  CHECK(dlf::convert(parts, scratch("tail.npz"), options).empty());
  CHECK_EQ(dlf::open(scratch("tail.npz"))["tail"].at<const int8_t>(0), 2);
  options.concat = true;
  dlf::convert({parts[0], dlf::open(scratch("norm.npy"))}, scratch("twice.npz"), options);
  CHECK_PRINTS(dlf::open(scratch("twice.npz"))["tail"], "[2 3 2 3]");
  CHECK(dlf::convert({parts[0]}, scratch("once.npy")).empty());
  CHECK_THROWS(dlf::convert({file, Bundle()}, scratch("null.npz")), Error, "inputs[1] is NULL");
}

int main() {
  RUN(each_mapping_mode_keeps_its_promise);
  RUN(a_bundle_describes_its_members_which_outlive_it);
  RUN(a_member_that_cannot_be_a_view_is_copied_or_refused);
  RUN(a_bundle_lists_what_was_skipped_and_is_verified_on_request);
  RUN(a_path_is_taken_whole_or_refused);
  RUN(a_path_may_be_long_and_in_any_script);
  RUN(every_format_round_trips_through_a_path_and_through_bytes);
  RUN(members_and_trees_are_saved_to_a_stream);
  RUN(members_view_the_bytes_that_they_were_opened_from);
  RUN(each_save_option_reaches_the_file);
  RUN(saving_over_a_viewed_file_works_and_a_refused_save_changes_nothing);
  RUN(a_save_casts_and_keeps_metadata);
  RUN(a_pytorch_file_is_read_whole_or_by_member);
  RUN(a_quantised_member_has_an_encoding_and_raw_blocks);
  RUN(a_triggered_flag_ends_a_read);
  RUN(an_appender_flushes_when_it_is_told_closed_or_destroyed);
  RUN(closing_an_appender_reports_a_failure_and_destroying_one_does_not);
  RUN(a_file_that_was_cut_short_gives_its_whole_rows_on_request);
  RUN(a_draft_becomes_a_file_only_if_it_is_committed);
  RUN(stats_have_as_many_bins_as_were_filled);
  RUN(each_diff_option_changes_what_is_found);
  RUN(a_conversion_takes_one_bundle_a_list_or_a_container);
  return finish();
}
