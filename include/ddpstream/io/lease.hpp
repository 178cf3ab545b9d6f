#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>
#include <utility>

#include "ddpstream/core/detail/base/interrupt.hpp"
#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/core/detail/base/progress_meter.hpp"
#include "ddpstream/core/detail/base/threads.hpp"
#include "ddpstream/io/storage.hpp"

namespace ddpstream::detail {

/// A best-effort lock on an object store: a small object that the holder rewrites as a heartbeat.
/// It only avoids duplicate work, since two holders would build the same file.
class Lease {  // NOLINT(*-special-member-functions): its thread holds it in place
  using Clock = std::chrono::steady_clock;
  using Milliseconds = std::chrono::milliseconds;

 public:
  /// What a process has seen of a lease that another one holds.
  struct Watch {
    std::string seen;
    Clock::time_point changed;
  };

  /// Returns null if another process holds it. If several write at once, the last gets the lease.
  DDPSTREAM_LAZY
  static std::unique_ptr<Lease> try_acquire(const std::string& uri, Watch& watch) {
    if (std::exchange(watch.seen, text_at(uri)) != watch.seen) watch.changed = Clock::now();
    if (!watch.seen.empty() && Clock::now() - watch.changed <= 8 * heartbeat) return nullptr;
    return std::make_unique<Lease>(uri);
  }

  /// Waits until `is_made()` and returns null, or until this process has acquired the lease.
  DDPSTREAM_LAZY
  static std::unique_ptr<Lease> acquire_unless(const std::function<bool()>& is_made,
                                               const std::string& uri) {
    const ProgressMeter meter{"waiting for another process to prepare the data"};
    Watch watch;
    for (Milliseconds pause{50}; !is_made(); pause = std::min(2 * pause, heartbeat)) {
      check_interrupt();
      if (auto lease = try_acquire(uri, watch)) {
        std::this_thread::sleep_for(heartbeat / 4);
        if (lease->is_held()) return is_made() ? nullptr : std::move(lease);
      }
      std::this_thread::sleep_for(pause);
    }
    return nullptr;
  }

  DDPSTREAM_LAZY
  explicit Lease(std::string uri) : uri_{std::move(uri)} {
    renew();
    starting_threads(
        [this] { renewer_ = std::jthread{[this](const std::stop_token& stop) { keep(stop); }}; });
  }

  /// False if another process has written it since.
  [[nodiscard]] bool is_held() const { return text_at(uri_).starts_with(holder_); }

 private:
  static constexpr Milliseconds heartbeat{2000};

  /// Returns an empty string if the lease does not exist, or is being removed.
  static std::string text_at(const std::string& uri) {
    try {
      return read_file(uri);
    } catch (const Error&) {
      return "";
    }
  }

  static std::string random_text() { return join({draw_entropy(), " "}); }

  void renew() const { write_atomically(uri_, holder_ + random_text()); }

  void keep(const std::stop_token& stop) const {
    std::mutex mutex;
    std::unique_lock lock{mutex};
    std::condition_variable_any woken;
    for (bool ended = false; !ended;) {
      ended = woken.wait_for(lock, stop, heartbeat, [&] { return stop.stop_requested(); });
      try {
        const std::string text = text_at(uri_);
        if (!text.empty() && !text.starts_with(holder_)) return;
        ended ? storage_of(uri_).remove(uri_) : renew();
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): at worst the lease expires
      }
    }
  }

  std::string uri_;
  std::string holder_ = random_text();
  std::jthread renewer_;
};

}  // namespace ddpstream::detail
