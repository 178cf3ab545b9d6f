#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include "ddpstream/core/detail/base/threads.hpp"
#include "ddpstream/core/error.hpp"
#include "ddpstream/core/index.hpp"

namespace ddpstream::detail {

/// Whether this process shows progress. The standard library cannot tell a terminal, so the `io`
/// layer sets this.
inline constinit bool (*progress_hook)() = nullptr;  // NOLINT(*-avoid-non-const-global-variables)

/// Shows slow work as one line on stderr, from a second after it began until it ends. A meter that
/// is made while another is running shows nothing. Any thread may advance it.
class ProgressMeter {  // NOLINT(*-special-member-functions): its thread points to it
 public:
  /// Without a `total`, the line has only the time.
  explicit ProgressMeter(std::string activity, Index total = 0) : total_{total} {
    if (progress_hook == nullptr || !progress_hook() || line_is_taken.exchange(true)) return;
    std::ranges::replace_if(
        activity, [](unsigned char byte) { return byte < ' ' || byte == 0x7f; }, '?');
    starting_threads([&] {
      drawer_ = std::jthread{[this, text = std::move(activity)](const std::stop_token& stop) {
        draw_until(stop, text);
        line_is_taken = false;
      }};
    });
  }

  [[nodiscard]] bool is_shown() const { return drawer_.joinable(); }
  void advance(Index by = 1) { done_.fetch_add(by, std::memory_order_relaxed); }
  void advance_to(Index done) { done_.store(done, std::memory_order_relaxed); }

 private:
  void draw_until(const std::stop_token& stop, const std::string& activity) const {
    using namespace std::chrono;  // NOLINT(*-using-namespace)
    const auto began = steady_clock::now();
    std::mutex mutex;
    std::condition_variable_any idle;
    std::unique_lock lock{mutex};
    bool has_drawn = false;
    for (milliseconds pause{1000};
         !idle.wait_for(lock, stop, pause, [&] { return stop.stop_requested(); });
         pause = milliseconds{250}) {
      const std::string share =
          total_ > 0 ? join({100 * std::min(done_.load(), total_) / total_, "%, "}) : "";
      const Index elapsed = duration_cast<seconds>(steady_clock::now() - began).count();
      // Wrapping is off while it is drawn, so a narrow terminal cuts off the end of the activity.
      print(join({"\r\033[K\033[?7lddpstream [", share, elapsed, " s] ", activity, "\033[?7h"}));
      has_drawn = true;
    }
    if (has_drawn) print("\r\033[K");
  }

  static void print(const std::string& text) {
    static_cast<void>(std::fputs(text.c_str(), stderr));
  }

  static inline std::atomic<bool> line_is_taken = false;

  Index total_;
  std::atomic<Index> done_ = 0;
  std::jthread drawer_;
};

}  // namespace ddpstream::detail
