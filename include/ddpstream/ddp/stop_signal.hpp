#pragma once

#include <atomic>
#include <csignal>

namespace ddpstream {

/// While this object lives, SIGTERM sets a flag instead of ending the process. Schedulers send that
/// signal shortly before they preempt a job.
class StopSignal {
 public:
  StopSignal() {
    flag() = false;
    struct sigaction action{};
    action.sa_handler = [](int /*signal*/) { flag() = true; };
    action.sa_flags = SA_RESTART;
    sigaction(SIGTERM, &action, &previous_);
  }

  StopSignal(const StopSignal&) = delete;
  StopSignal(StopSignal&&) = delete;
  StopSignal& operator=(const StopSignal&) = delete;
  StopSignal& operator=(StopSignal&&) = delete;
  ~StopSignal() { sigaction(SIGTERM, &previous_, nullptr); }

  [[nodiscard]] bool received() const { return flag(); }

 private:
  static std::atomic<bool>& flag() {
    static constinit std::atomic<bool> flag = false;
    return flag;
  }

  struct sigaction previous_{};
};

}  // namespace ddpstream
