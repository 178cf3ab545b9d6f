#pragma once

#include <concepts>
#include <type_traits>

#include "ddpstream/core/detail/run/fork.hpp"
#include "ddpstream/core/stage.hpp"

namespace ddpstream {

/// Shares a rank's work among threads: `WorkerShard<4>{}`, or `WorkerShard<>{n}` at run time.
///
/// On an indexed pipeline the workers make whole steps, wherever this stands, and the output is
/// the same as without them. On a stream one thread runs the stages ahead of this one. The workers
/// take its elements in turn and run the stages that follow, up to `Batch` or `Take`.
///
/// The order never depends on timing. An exception in a worker is thrown to the consumer.
template <Index Count = 0>
class WorkerShard : public Stage {
  static_assert(Count >= 0, "ddpstream: the worker count must be at least 1.");

 public:
  WorkerShard()
    requires(Count > 0)
      : WorkerShard<Count>{Count, 0} {}

  explicit WorkerShard(std::integral auto count)
    requires(Count == 0)
      : WorkerShard<Count>{detail::at_least(1, "the worker count", count), 0} {}

  /// How many finished results may wait for each worker. The default is 4 batches or 64 samples.
  [[nodiscard]] WorkerShard prefetch(std::integral auto results) const {
    return {count_, detail::at_least(1, "the prefetch depth", results)};
  }

  static constexpr detail::Transition transition(detail::Facts p) {
    return {
        .rules = detail::Rules{detail::Rule::one_worker_stage}.with(
            detail::Rule::shards_before_skips, !p.indexed && !has(p.marks, detail::Marks::batched)),
        .input = p.indexed ? detail::Input::any : detail::Input::forked,
        .added = detail::Marks::workers,
        .removed = mark_if(!p.indexed, lost_by_sharding(p.marks)),
        .opens = false};
  }

  void configure(detail::Facts /*p*/, detail::Plan& plan) const {
    plan.workers = count_;
    plan.prefetch = prefetch_;
  }

 private:
  static constexpr Index max_count = 1024;

  WorkerShard(Index count, Index prefetch) : count_{count}, prefetch_{prefetch} {
    if (count > max_count) {
      detail::fail({"the worker count must be at most ", max_count, ", not ", count});
    }
  }

  Index count_;
  Index prefetch_;
};

template <class P, Index Count>
inline constexpr bool detail::dangles<P, WorkerShard<Count>> = detail::CannotBeHeld<P>;

}  // namespace ddpstream
