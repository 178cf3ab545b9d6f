#pragma once

#include <map>
#include <mutex>

#include "ddpstream/core/detail/base/shared.hpp"
#include "ddpstream/core/index.hpp"

namespace ddpstream::detail {

/// A thread-safe cache of recently used results, keyed by a number.
template <class T>
class RecentCache {
 public:
  explicit RecentCache(bool forgets = true) : forgets_{forgets} {}

  /// `make()` runs without the lock, so two threads may both make the same.
  Shared<const T> get(Index number, const auto& make) const {
    std::unique_lock lock{mutex_};
    if (++clock_ % patience == 0 && forgets_) {
      std::erase_if(kept_, [&](const auto& one) { return clock_ - one.second.used > patience; });
    }
    auto found = kept_.find(number);
    if (found == kept_.end()) {
      lock.unlock();
      const Entry made{share<const T>(make())};
      lock.lock();
      found = kept_.emplace(number, made).first;
    }
    found->second.used = clock_;
    return found->second.value;
  }

 private:
  /// More requests than a rank has lanes.
  static constexpr Index patience = 4096;

  struct Entry {
    Shared<const T> value;
    Index used = 0;
  };

  bool forgets_;
  mutable std::mutex mutex_;
  mutable std::map<Index, Entry> kept_;
  mutable Index clock_ = 0;
};

}  // namespace ddpstream::detail
