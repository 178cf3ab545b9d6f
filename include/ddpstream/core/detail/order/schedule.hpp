#pragma once

#include <algorithm>
#include <vector>

#include "ddpstream/core/concepts.hpp"
#include "ddpstream/core/shard.hpp"

// The arithmetic behind "exactly once" and "lock step". An epoch is one global order, the same on
// every rank: a Schedule cuts its positions into steps, and a Share picks a rank's out of each.
namespace ddpstream::detail {

/// Cuts the positions [begin, end) into steps of `size`.
///
/// When the last step would be less than half full, the last two share their samples evenly. A
/// step depends only on what is left, so a schedule that begins at any step goes on alike.
class Schedule {
 public:
  Schedule() = default;

  Schedule(Index begin, Index end, Index size)
      : begin_{begin}, end_{end}, size_{size}, steps_{pieces_in(end - begin, size)} {}

  [[nodiscard]] Index steps() const { return steps_; }

  /// The first position of `step`, or the end for a step beyond the last.
  [[nodiscard]] Index start_of(Index step) const {
    if (step >= steps_) return end_;
    const Index plain = begin_ + (step * size_);
    const Index left = end_ - plain;
    const bool evened = step > 0 && left < size_ - left;
    return evened ? end_ - ((size_ + left) / 2) : plain;
  }

 private:
  Index begin_ = 0;
  Index end_ = 0;
  Index size_ = 1;
  Index steps_ = 0;
};

/// One rank's part of `total` samples: its k-th is at position `k * world + rank`.
class Share {
 public:
  Share() = default;

  /// A position is the sample's index, unless each rank is to get one `contiguous` run.
  Share(Shard shard, Index total, bool contiguous)
      : shard_{shard},
        first_{contiguous ? part_begin(total, shard.world_size(), shard.rank()) : shard.rank()},
        stride_{contiguous ? 1 : shard.world_size()} {}

  /// How many of the positions before `position` are this rank's.
  [[nodiscard]] Index count_before(Index position) const {
    return pieces_in(position - shard_.rank(), shard_.world_size());
  }

  /// The index of this rank's k-th sample.
  [[nodiscard]] Index index_of(Index k) const { return first_ + (k * stride_); }
  [[nodiscard]] Index stride() const { return stride_; }

  /// Another way to share out the positions `[begin, end)`, for lanes that the ranks do not divide.
  /// They are lined up by lane, and each rank takes a stretch of its usual count, so it needs few
  /// lanes.
  [[nodiscard]] std::vector<Progression> by_lane(Index begin, Index end, Index lanes) const {
    // How many of the positions leave a remainder below `part`.
    const auto ahead_of = [&](Index part, Index parts) {
      const auto below = [&](Index at) { return (at / parts * part) + std::min(at % parts, part); };
      return below(end) - below(begin);
    };
    const Index from = ahead_of(shard_.rank(), shard_.world_size());
    const Index to = ahead_of(shard_.rank() + 1, shard_.world_size());
    std::vector<Progression> mine;
    for (Index lane = 0; lane < lanes; ++lane) {
      const Index start = ahead_of(lane, lanes);
      const Index skipped = std::max<Index>(from - start, 0);
      const Index count = std::min(to, ahead_of(lane + 1, lanes)) - start - skipped;
      const Index first = lane + ((pieces_in(begin - lane, lanes) + skipped) * lanes);
      if (count > 0) mine.push_back({.first = first, .stride = lanes, .count = to_size(count)});
    }
    return mine;
  }

 private:
  Shard shard_;
  Index first_ = 0;
  Index stride_ = 1;
};

}  // namespace ddpstream::detail
