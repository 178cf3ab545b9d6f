#pragma once

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ddpstream/core/launch.hpp"
#include "ddpstream/ddp/detail/rendezvous.hpp"
#include "ddpstream/ddp/stop_signal.hpp"
#include "ddpstream/io/posix.hpp"

// Starts a copy of this program for each local rank, and supervises the copies.
namespace ddpstream::detail {

using Environment = std::map<std::string, std::string>;

/// One rank's process. Destroying it kills the process if that is still running.
class RankProcess {
 public:
  RankProcess(char** argv, Environment added) {
    std::array<int, 2> ends{};
    checked(pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK), "cannot make a pipe");
    report_ = Descriptor{ends[0]};
    const Descriptor writing{ends[1]};
    added[report_variable] = std::to_string(writing.get());

    // The child may not allocate between fork and exec, so its environment is built here.
    const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe");
    std::vector<std::string> settings;
    settings.reserve(added.size());
    for (const auto& [name, value] : added) settings.push_back(join({name, "=", value}));
    std::vector<char*> environment;
    environment.reserve(settings.size());
    for (std::string& setting : settings) environment.push_back(setting.data());
    for (char** entry = environ; *entry != nullptr; ++entry) {
      const std::string setting = *entry;
      if (!added.contains(setting.substr(0, setting.find('=')))) environment.push_back(*entry);
    }
    environment.push_back(nullptr);

    const pid_t supervisor = getpid();
    pid_ = checked(fork(), "cannot start a rank");
    if (pid_ != 0) return;
    // NOLINTBEGIN(*-vararg): no rank may outlive its supervisor, however that ends
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    fcntl(writing.get(), F_SETFD, 0);
    // NOLINTEND(*-vararg)
    if (getppid() == supervisor) execve(program.c_str(), argv, environment.data());
    _exit(127);  // Ends the forked copy, which never ran any of the user's code.
  }

  RankProcess(const RankProcess&) = delete;
  RankProcess(RankProcess&& other) noexcept
      : pid_{std::exchange(other.pid_, 0)}, report_{std::move(other.report_)} {}
  RankProcess& operator=(const RankProcess&) = delete;
  RankProcess& operator=(RankProcess&&) = delete;

  ~RankProcess() {
    send(SIGKILL);
    if (running()) waitpid(pid_, nullptr, 0);
  }

  [[nodiscard]] bool running() const { return pid_ != 0; }

  void send(int signal) const {
    if (running()) kill(pid_, signal);
  }

  /// The rank's error, or nullopt if it has not failed. Does not block.
  std::optional<std::string> failure() {
    int status = 0;
    const bool ended = running() && checked(waitpid(pid_, &status, WNOHANG), "waitpid") == pid_;
    if (ended) pid_ = 0;
    std::array<char, 4096> text{};
    std::string report;
    for (ssize_t size = 0; (size = read(report_.get(), text.data(), text.size())) > 0;) {
      report.append(text.data(), to_size(size));
    }
    if (!report.empty()) return report;
    if (!ended || status == 0) return std::nullopt;
    if (WIFSIGNALED(status)) return join({"killed by signal ", WTERMSIG(status)});
    return join({"ended with status ", WEXITSTATUS(status)});
  }

 private:
  pid_t pid_ = 0;
  Descriptor report_;
};

inline Index usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

/// Runs `count` ranks to completion, as torchrun would, and forwards SIGTERM to them. At the first
/// failure it kills the other ranks and throws, so the user sees only the root cause.
inline void run_local_ranks(char** argv, Index count, std::chrono::seconds timeout) {
  Listener listener = listen_on_loopback(0);
  Environment added{{"WORLD_SIZE", std::to_string(count)},
                    {"LOCAL_WORLD_SIZE", std::to_string(count)},
                    {"MASTER_ADDR", "127.0.0.1"},
                    {"MASTER_PORT", std::to_string(listener.port)},
                    {"TORCHELASTIC_USE_AGENT_STORE", "True"}};
  if (variable("NCCL_SOCKET_IFNAME") == nullptr) added["NCCL_SOCKET_IFNAME"] = "lo";
  if (variable("OMP_NUM_THREADS") == nullptr) {
    added["OMP_NUM_THREADS"] = std::to_string(std::max<Index>(1, usable_cores() / count));
  }

  const auto store = serve_store(std::move(listener), timeout);
  std::vector<RankProcess> ranks;
  for (Index rank = 0; rank < count; ++rank) {
    added["RANK"] = added["LOCAL_RANK"] = std::to_string(rank);
    ranks.emplace_back(argv, added);
  }

  const StopSignal stop;
  for (bool stopping = false; std::ranges::any_of(ranks, &RankProcess::running);) {
    poll(nullptr, 0, 20);
    if (stop.received() && !std::exchange(stopping, true)) {
      for (const RankProcess& rank : ranks) rank.send(SIGTERM);
    }
    for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
      const auto cause = ranks[rank].failure();
      if (!cause) continue;
      for (const RankProcess& other : ranks) other.send(SIGKILL);
      fail({"rank ", rank, ": ", *cause});
    }
  }
}

}  // namespace ddpstream::detail
