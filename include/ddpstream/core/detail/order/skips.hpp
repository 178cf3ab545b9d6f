#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/shared.hpp"
#include "ddpstream/core/error.hpp"

namespace ddpstream::detail {

/// Thrown in the place of a sample that is left out. Batch and a scan catch it.
struct Skipped : Error {
  Skipped()
      : Error{
            "a sample has been skipped, and a later stage needs them all; add Materialize after "
            "the Map that skips"} {}
};

/// The samples that one rank has skipped in one epoch.
class SkipCounts {
 public:
  std::atomic<Index> failures = 0;  ///< Also those that have been read ahead.
  std::atomic<Index> limit = 0;     ///< The greatest `max_skipped` of any Map.

  /// While a thread looks for a sample to model an empty batch on, its failures do not count.
  static inline thread_local bool is_probing = false;  // NOLINT(*-non-const-global-variables)

  /// Counts failures, of which `latest` was the last.
  void add(Index count, Index most, const std::string& latest) {
    if (is_probing || count == 0) return;
    const std::scoped_lock lock{mutex_};
    require_few(failures += count, most, latest_ = latest);
  }

  [[nodiscard]] std::string latest() const {
    const std::scoped_lock lock{mutex_};
    return latest_;
  }

  static void require_few(Index count, Index most, std::string_view latest) {
    if (count <= most) return;
    fail({counted(count, "sample has", "samples have"),
          " failed on this rank in this epoch, and max_skipped is ", most,
          "; fix the cause, or raise that", latest.empty() ? "" : ". The latest: ", latest});
  }

  /// `places` count this rank's samples from where it began or resumed the epoch.
  void record(Index step, std::vector<Index> places) {
    const std::scoped_lock lock{mutex_};
    if (!places.empty()) by_step_[step] = std::move(places);
  }

  /// The places of the samples that the steps `[first, end)` lack.
  [[nodiscard]] std::vector<Index> within(Index first, Index end) const {
    const std::scoped_lock lock{mutex_};
    std::vector<Index> all;
    for (auto step = by_step_.lower_bound(first); step != by_step_.lower_bound(end); ++step)
      all.insert(all.end(), step->second.begin(), step->second.end());
    return all;
  }

  /// How many those of the first `steps` are. It is quickest if `steps` only grows.
  [[nodiscard]] Index before(Index steps) const {
    if (steps < summed_steps_) summed_steps_ = sum_ = 0;
    return sum_ += length(within(std::exchange(summed_steps_, steps), steps));
  }

 private:
  mutable std::mutex mutex_;
  std::map<Index, std::vector<Index>> by_step_;
  std::string latest_;
  mutable Index summed_steps_ = 0;  // Only the epoch's own thread uses these two.
  mutable Index sum_ = 0;
};

}  // namespace ddpstream::detail
