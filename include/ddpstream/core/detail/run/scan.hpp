#pragma once

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "ddpstream/core/concepts.hpp"
#include "ddpstream/core/context.hpp"
#include "ddpstream/core/detail/base/shared.hpp"
#include "ddpstream/core/detail/order/readahead.hpp"
#include "ddpstream/core/detail/order/schedule.hpp"
#include "ddpstream/core/detail/run/fork.hpp"

// Reading an indexed sequence as a stream.
namespace ddpstream::detail {

/// The samples numbered `next`, `next + stride`, ... before `end` in a rank's share.
struct ShareRange {
  Share share{};
  Index next = 0;
  Index end = 0;
  Index stride = 1;

  /// This rank's part of `size` samples if the pipeline is `ranked`, and otherwise all of them.
  static ShareRange of(Index size, const Context& context, bool ranked) {
    const Plan& plan = context.internal.plan;
    const Share share = ranked ? Share{plan.shard, size, plan.contiguous} : Share{};
    ScanPart* part = context.internal.scan_part;
    if (part == nullptr) return {.share = share, .end = share.count_before(size)};
    part->size = size;
    return {.next = part->first, .end = part->end};
  }

  [[nodiscard]] Index after(Index count) const { return next + std::min(count, end - next); }

  /// The part of this range that one of several workers takes.
  [[nodiscard]] ShareRange for_worker(Index worker, Index workers) const {
    return {.share = share, .next = after(worker), .end = end, .stride = workers};
  }
};

/// The stream of the samples in a range. The others are never read.
template <Indexed S>
class Scan {
 public:
  Scan(Shared<const S> sequence, ShareRange range, const Plan& plan, Cancelled cancelled = {})
      : sequence_{std::move(sequence)},
        range_{range},
        cancelled_{cancelled},
        readahead_{
            *sequence_, range.share, range.end, plan, range.stride * plan.queue_capacity(false),
            true},
        uses_per_reader_{std::clamp<Index>(readahead_.per_block() / 4 / range.stride, 1, 1024)} {}

  /// Passes over the samples that are skipped.
  std::optional<Sample<S>> next() {
    while (range_.next < range_.end && !cancelled_) {
      try {
        return read_next();
      } catch (const Skipped&) {  // NOLINT(bugprone-empty-catch): it has been counted
      }
    }
    return std::nullopt;
  }

  [[nodiscard]] SampleId id() const { return sequence_->id(index_); }
  [[nodiscard]] Index latest() const { return index_; }

 private:
  Sample<S> read_next() {
    // A reader keeps every block that it touches, so it must not live for the whole epoch.
    if (!reader_ || ++uses_ == uses_per_reader_) {
      readahead_.at(*sequence_, range_.next, !reader_);
      reader_.emplace(sequence_->reader());
      uses_ = 0;
    }
    index_ = range_.share.index_of(range_.next);
    range_.next = range_.after(range_.stride);
    return own((*reader_)(index_));
  }

  Shared<const S> sequence_;
  ShareRange range_;
  Cancelled cancelled_;
  Readahead readahead_;
  Index uses_per_reader_;
  std::optional<ReaderOf<S>> reader_;
  Index uses_ = 0;
  Index index_ = 0;
};

/// Turns an indexed pipeline into a stream, carrying out the shards that were only marked on it.
template <class Node, Marks M>
struct ScanNode {
  Node upstream;

  [[nodiscard]] auto parents() const { return std::tie(upstream); }

  [[nodiscard]] auto open(const Context& context) const {
    using Sequence = decltype(upstream.open(context));
    Context whole = context;
    whole.internal.scan_part = nullptr;
    const auto open_sequence = [&] { return share<const Sequence>(upstream.open(whole)); };
    const Plan& plan = context.internal.plan;
    const auto share_of = [&](const Sequence& all) {
      return ShareRange::of(size_of(all), context, has(M, Marks::ranked));
    };
    if constexpr (has(M, Marks::workers)) {
      WorkerPool& pool = *context.internal.pool;
      const auto sequence = pool.shared(open_sequence);
      const ShareRange part = share_of(*sequence).for_worker(context.worker, plan.workers);
      return ReportingInput{Scan<Sequence>{sequence, part, plan, context.internal.cancelled},
                            std::bind_front(&Worker::end_turn, pool.opening)};
    } else {
      const auto sequence = open_sequence();
      return Scan<Sequence>{sequence, share_of(*sequence), plan, context.internal.cancelled};
    }
  }
};

}  // namespace ddpstream::detail
