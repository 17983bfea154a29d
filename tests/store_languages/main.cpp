// A C++, a C# and a Lua process share one store: `main DOTNET ASSEMBLY LUAJIT SCRIPT`.
//
// Each puts a tensor and a bundle, and checks everyone's. The two peers then compete for a queue of
// numbers to double. At a negative one, a peer keeps it, creates a tensor, and waits to be killed.
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <dlferry.hpp>

#include "check.h"

using namespace std::chrono_literals;
using namespace std::string_literals;
using dlf::Tensor;

// Another process, which is killed when this is destroyed.
class Peer {
 public:
  Peer(char *program, char *script, std::string store) {
    char *arguments[] = {program, script, store.data(), nullptr};
    CHECK_EQ(posix_spawn(&pid_, program, nullptr, nullptr, arguments, environ), 0);
  }
  Peer(const Peer &) = delete;
  ~Peer() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }
  pid_t pid() const { return pid_; }

 private:
  pid_t pid_ = 0;
};

static constexpr auto patience = 2min;
static char **commands;
static dlf::Store store;
static std::optional<Peer> csharp, lua;

static Tensor scalar(int64_t value) { return Tensor::wrap(std::vector<int64_t>{value}, {}); }

static void each_language_reads_what_each_put() {
  store = dlf::Store::temporary();
  csharp.emplace(commands[0], commands[1], store.name());
  lua.emplace(commands[2], commands[3], store.name());

  const Tensor turned =
      Tensor::wrap(std::vector<int32_t>{0, 1, 2, 3, 4, 5}, {2, 3}).transpose(0, 1);
  const Tensor half = Tensor::wrap(std::vector<float>{0.5f}).copy(DLF_FLOAT16);
  dlf::PutOptions options;
  options.metadata = "cpp\0é"s;
  store.put("cpp/größe", turned, options);
  store.put("cpp/bundle", {{"half", half}, {"turned", turned}}, options);

  for (const std::string language : {"cpp", "csharp", "lua"}) {
    const Tensor tensor = store.get(language + "/größe", patience);
    const auto bundle = store.get<dlf::Bundle>(language + "/bundle", patience);
    CHECK(tensor.dtype() == DLF_INT32 && tensor.to_string() == turned.to_string());
    CHECK(dlf::stored(tensor)->metadata == language + "\0é"s);
    CHECK(bundle["half"].dtype() == DLF_FLOAT16 && bundle["half"].to_string() == "[0.5]");
    CHECK(bundle["turned"].to_string() == turned.to_string());
  }
  CHECK_EQ(store.wait({"ready/csharp", "ready/lua"}, patience).size(), 2);
}

// A job that both took would fail the second's seal, and that peer would miss the next test.
static void each_job_in_a_shared_queue_is_done_once() {
  for (int job = 0; job < 500; job++) store.put("job/" + std::to_string(job), scalar(job));
  for (int job = 0; job < 500; job++) {
    const Tensor result = store.take("result/job/" + std::to_string(job), patience);
    CHECK_EQ(result.at<const int64_t>(), 2 * job);
  }
  CHECK(store.list("job/").empty());
}

static void what_killed_peers_held_comes_free() {
  store.put("job/stop 1", scalar(-1));
  store.put("job/stop 2", scalar(-1));
  CHECK_EQ(store.wait({"holding/csharp", "holding/lua"}, patience).size(), 2);
  CHECK(store.list("result/").empty() && store.list("unsealed/").empty());
  const auto clients = store.stats().clients;
  for (const auto &[pid, key] :
       {std::pair{csharp->pid(), "unsealed/csharp"}, {lua->pid(), "unsealed/lua"}}) {
    int pins = 0;
    for (const auto &client : clients)
      for (const auto &pin : client.pins) pins += pid_t(client.pid) == pid && pin.key == key;
    CHECK_EQ(pins, 1);
  }
  csharp.reset();
  lua.reset();
  CHECK_EQ(store.get("lua/größe").at<const int32_t>(2, 1), 5);
  for (const auto &entry : store.list()) store.remove(entry.key);
  const auto stats = store.stats();
  CHECK(stats.clients.size() == 1 && stats.used_bytes == 0 && stats.unsealed == 0);
}

int main(int count, char **arguments) {
  if (count != 5) return 2;
  commands = arguments + 1;
  RUN(each_language_reads_what_each_put);
  // The later steps would only wait for a peer that has failed.
  if (check_state.counts[CHECK_FAILED] == 0) RUN(each_job_in_a_shared_queue_is_done_once);
  if (check_state.counts[CHECK_FAILED] == 0) RUN(what_killed_peers_held_comes_free);
  csharp.reset();
  lua.reset();
  store = {};
  return finish();
}
