#pragma once

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <limits>
#include <list>
#include <mutex>
#include <numeric>
#include <optional>
#include <set>
#include <stop_token>
#include <thread>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/blocking.hpp"
#include "ddpstream/core/detail/base/shared.hpp"
#include "ddpstream/core/detail/base/threads.hpp"
#include "ddpstream/core/index.hpp"

namespace ddpstream::detail {

/// The sum of the `count` largest of `sizes`.
inline Index sum_of_largest(std::vector<Index> sizes, Index count) {
  const auto end = sizes.begin() + std::min(count, length(sizes));
  std::ranges::nth_element(sizes, end, std::greater{});
  return std::reduce(sizes.begin(), end);
}

/// What one pass may use of a `BlockCache`.
struct CacheLimits {
  Index capacity = 0;  ///< In bytes.
  Index ceiling = 0;   ///< The capacity grows up to this while the pass has to reload blocks.
  Index threads = 1;
  Index held = 1;  ///< The blocks in use at a time.
  /// Whether to free the blocks at its end, if they are fewer than half of all.
  bool frees_a_minority = false;
};

/// The blocks that are in memory. During a pass, background threads prefetch them. A caller that
/// needs a block which is not being loaded loads it itself, so no threads run between passes.
///
/// A block that a sample still refers to is never evicted, and a needed block is always loaded. So
/// a user who keeps samples exceeds the capacity, but never deadlocks.
template <class Block>
class BlockCache {
 public:
  /// `spare` is null, or an evicted block whose memory may be reused.
  using Read = std::function<Shared<Block>(std::size_t block, const Shared<Block>& spare)>;

  /// `footprints` are the blocks' sizes in memory. `limits_for(held)` gives the limits of a pass.
  BlockCache(std::vector<Index> footprints, Read read, std::function<CacheLimits(Index)> limits_for)
      : footprints_{std::move(footprints)},
        read_{std::move(read)},
        limits_for_{std::move(limits_for)},
        entries_(footprints_.size()),
        limits_{limits_for_(1)},
        reserve_{sum_of_largest(footprints_, 1)} {}

  /// The pass ends when the result is destroyed, which the cache must outlive. Other passes are
  /// unaffected, but blocks that failed to load are retried.
  Owner begin_pass(Index held) {
    const Shared<Pass> pass = share<Pass>(*this, held);
    const std::scoped_lock lock{mutex_};
    limits_ = limits_for_(*passes_.rbegin());
    for (Entry& entry : entries_) {
      entry.was_used = false;
      if (entry.state == State::failed && entry.waiters == 0) entry.state = State::absent;
    }
    while (length(threads_) < limits_.threads) {
      starting_threads([this] {
        threads_.emplace_back([this](const std::stop_token& stop) { load_ahead(stop); });
      });
    }
    return pass.owner;
  }

  void prefetch(std::size_t block) {
    const std::scoped_lock lock{mutex_};
    Entry& entry = touch(block);
    entry.prefetched = true;
    if (entry.state == State::absent) {
      entry.state = State::queued;
      queue_.push_back(block);
    }
    if (can_start()) work_.notify_one();
  }

  Shared<Block> load(std::size_t block) {
    std::optional<BlockingSection> blocking;  // It ends after the lock is released.
    std::unique_lock lock{mutex_};
    Entry& entry = touch(block);
    if (entry.state != State::ready) blocking.emplace();
    ++entry.waiters;
    while (entry.state != State::ready && entry.state != State::failed) {
      if (entry.state == State::loading) {
        done_.wait(lock);
      } else if (loading_ < limits_.threads) {
        fetch(block, lock);
      } else {
        ++blocked_;
        done_.wait(lock);
        --blocked_;
      }
    }
    --entry.waiters;
    entry.prefetched = false;
    entry.was_used = true;
    if (entry.state == State::ready) return entry.loaded;
    // Outside a pass, the next caller retries.
    if (passes_.empty() && entry.waiters == 0) entry.state = State::absent;
    std::rethrow_exception(entry.error);
  }

  /// Says that a block which was loaded will not be needed again, so that it is evicted first.
  void finish(std::size_t block) {
    const std::scoped_lock lock{mutex_};
    Entry& entry = entries_[block];
    if (entry.state != State::ready) return;
    entry.last_touch = std::numeric_limits<Index>::min() / 2;
    ready_.splice(ready_.begin(), ready_, entry.place);
  }

 private:
  enum class State : unsigned char { absent, queued, loading, ready, failed };

  struct Entry {
    State state = State::absent;
    bool prefetched = false;  ///< It has been prefetched since it was last used.
    bool was_used = false;    ///< Since the latest pass began.
    Index waiters = 0;
    Index last_touch = 0;
    Shared<Block> loaded;
    std::exception_ptr error;
    std::list<std::size_t>::iterator place;  ///< In `ready_`, if it is ready.
  };

  /// Evicted blocks are destroyed outside the lock, since that may run a user's code.
  using Evicted = std::vector<Shared<Block>>;

  class Pass {  // NOLINT(*-special-member-functions): it is made in its place, and stays there
   public:
    Pass(BlockCache& cache, Index held) : cache_{&cache}, held_{held} {
      const std::scoped_lock lock{cache.mutex_};
      cache.passes_.insert(held);
    }
    ~Pass() { cache_->end_pass(held_); }

   private:
    BlockCache* cache_;
    Index held_;
  };

  /// The end of the last pass stops the threads and cancels all prefetches.
  void end_pass(Index held) {
    const BlockingSection blocking;
    Evicted evicted;
    std::vector<std::jthread> ending;  // Joined after the lock is released.
    const std::scoped_lock lock{mutex_};
    passes_.erase(passes_.find(held));
    if (!passes_.empty()) return;
    ending.swap(threads_);
    for (const std::size_t block : queue_) entries_[block].state = State::absent;
    queue_.clear();
    for (Entry& entry : entries_) entry.prefetched = false;
    if (limits_.frees_a_minority && 2 * ready_.size() < entries_.size()) evicted = evict_down_to(0);
  }

  Entry& touch(std::size_t block) {
    Entry& entry = entries_[block];
    entry.last_touch = ++clock_;
    if (entry.state == State::ready) ready_.splice(ready_.end(), ready_, entry.place);
    return entry;
  }

  /// Each step touches every lane's block, so a block untouched for several steps is finished.
  [[nodiscard]] bool is_stale(const Entry& entry) const {
    return clock_ - entry.last_touch > 8 * limits_.held;
  }
  [[nodiscard]] bool is_finished(const Entry& entry) const {
    return !entry.prefetched && is_stale(entry);
  }
  static bool is_unused(const Entry& entry) {
    return entry.waiters == 0 && entry.loaded.owner.unique();
  }

  /// A prefetch may evict only finished blocks, and leaves room for one block loaded on demand.
  [[nodiscard]] bool can_start() const {
    if (loading_ >= limits_.threads || blocked_ > 0 || queue_.empty()) return false;
    Index lacking = used_ + footprints_[queue_.front()] + reserve_ - limits_.capacity;
    for (const std::size_t block : ready_) {
      const Entry& entry = entries_[block];
      if (lacking <= 0 || !is_stale(entry)) break;
      if (is_finished(entry) && is_unused(entry)) lacking -= footprints_[block];
    }
    return lacking <= 0;
  }

  /// Evicts finished blocks first. It stops early if all remaining blocks are in use.
  Evicted evict_down_to(Index bytes) {
    Evicted evicted;
    for (const bool only_finished : {true, false}) {
      for (auto block = ready_.begin(); used_ > bytes && block != ready_.end();) {
        Entry& entry = entries_[*block];
        if (only_finished && !is_stale(entry)) break;
        if (!is_unused(entry) || (only_finished && !is_finished(entry))) {
          ++block;
          continue;
        }
        evicted.push_back(std::exchange(entry.loaded, {}));
        entry.state = State::absent;
        used_ -= footprints_[*block];
        block = ready_.erase(block);
      }
    }
    return evicted;
  }

  void load_ahead(const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    while (work_.wait(lock, stop, [this] { return can_start(); }) && !stop.stop_requested()) {
      fetch(queue_.front(), lock);
    }
  }

  /// Reads a block, releasing the lock during the read.
  void fetch(std::size_t number, std::unique_lock<std::mutex>& lock) {
    const Index footprint = footprints_[number];
    Entry& entry = entries_[number];
    if (entry.state == State::queued) queue_.erase(std::ranges::find(queue_, number));
    entry.state = State::loading;
    if (entry.was_used)
      limits_.capacity =
          std::max(limits_.capacity, std::min(limits_.capacity + footprint, limits_.ceiling));
    Evicted evicted = evict_down_to(limits_.capacity - footprint);
    used_ += footprint;
    ++loading_;
    if (can_start()) work_.notify_one();

    lock.unlock();
    std::exception_ptr error;
    Shared<Block> loaded;
    try {
      evicted.resize(1);
      loaded = read_(number, std::exchange(evicted[0], {}));
    } catch (...) {
      error = std::current_exception();  // Rethrown to each caller of `load`.
    }
    lock.lock();

    --loading_;
    entry.state = error ? State::failed : State::ready;
    entry.error = error;
    entry.loaded = std::move(loaded);
    if (error) used_ -= footprint;
    if (!error) entry.place = ready_.insert(ready_.end(), number);
    entry.last_touch = clock_;
    done_.notify_all();
    if (can_start()) work_.notify_one();
  }

  std::vector<Index> footprints_;
  Read read_;
  std::function<CacheLimits(Index)> limits_for_;
  std::mutex mutex_;
  std::condition_variable_any work_;
  std::condition_variable done_;
  std::vector<Entry> entries_;
  std::multiset<Index> passes_;    // The number of blocks that each pass holds at a time.
  std::deque<std::size_t> queue_;  // In the order in which they will be needed.
  std::list<std::size_t> ready_;   // The least recently touched first.
  CacheLimits limits_;
  Index reserve_;
  Index used_ = 0;
  Index loading_ = 0;
  Index blocked_ = 0;  // The threads that are waiting for a slot to load a block on demand.
  Index clock_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace ddpstream::detail
