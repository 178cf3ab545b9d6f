#pragma once

#include <algorithm>
#include <concepts>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

#include "ddpstream/core/concepts.hpp"
#include "ddpstream/core/detail/base/hash.hpp"
#include "ddpstream/core/detail/base/rounding.hpp"
#include "ddpstream/core/detail/groups/runs.hpp"
#include "ddpstream/core/detail/groups/series.hpp"
#include "ddpstream/core/record.hpp"
#include "ddpstream/core/window.hpp"

// Windows within groups.
namespace ddpstream::detail {

/// Stands for the largest gap of a SlidingWindow that has none.
struct NoGap {};

template <class Block, class Span>
bool gap_before(Index row, const Block& block, const Span& max_gap) {
  static_assert(!std::is_pointer_v<decltype(block.time(row))>,
                "ddpstream: max_gap cannot subtract these times. Give order_by a function that "
                "turns them into numbers or std::chrono time points.");
  const auto gap = block.time(row) - block.time(row - 1);
  if constexpr (std::integral<decltype(gap)> && std::integral<Span>) {
    return std::cmp_greater(gap, max_gap);
  } else if constexpr (std::floating_point<decltype(gap)>) {
    return max_gap < gap - rounding_between(block.time(row), block.time(row - 1));
  } else {
    return max_gap < gap;
  }
}

/// The rows of `group` from row `first` of its block up to the next gap that is too large.
template <class Block, class Gap>
Run unbroken_run(const Run& group, Index first, const Block& block,
                 const std::optional<Gap>& max_gap) {
  Index end = group.first + group.rows;
  if constexpr (!std::same_as<Gap, NoGap>) {
    for (Index row = first + 1; max_gap && row < end; ++row) {
      if constexpr (requires { block.follows_gap(row, *max_gap); }) {  // A table has a calendar.
        if (block.follows_gap(row, *max_gap)) end = row;
      } else {
        if (gap_before(row, block, *max_gap)) end = row;
      }
    }
  }
  // A window's id is its group's, hashed, plus its offset in the group.
  return {.block = group.block,
          .first = first,
          .rows = end - first,
          .id = hash_words(group.id) + static_cast<SampleId>(first - group.first)};
}

/// The windows of a range's groups. Without `max_gap` this reads no row.
template <class Store, class Gap>
RunSequence<Store, CutWindows> windows_of(const RunSequence<Store, CutGroups>& groups,
                                          const WindowShape& shape,
                                          const std::optional<Gap>& max_gap) {
  RunIndex index{groups.runs().size()};
  WindowCounts counts;
  Index longest = 0;
  groups.for_each_run([&](const Run& group, Index /*samples*/, const auto& metadata) {
    const Index first = group.first + shape.skipped(group.rows);
    counts.short_groups += group.rows < shape.reach() ? 1 : 0;
    counts.lost_to_gaps += shape.windows_in(group.first + group.rows - first);
    for (Index row = first; row < group.first + group.rows;) {
      const Run run = unbroken_run(group, row, *metadata, max_gap);
      counts.gaps += row > first ? 1 : 0;
      counts.lost_to_gaps -= shape.windows_in(run.rows);
      index.add(run, shape.windows_in(run.rows));
      longest = std::max(longest, run.rows);
      row += run.rows;
    }
  });
  if (longest > 0 && longest < shape.reach()) fail_no_windows(shape, longest, counts);
  return {groups.store(), std::move(index), {shape, counts}};
}

/// The windows of a stream of groups.
template <Stream S, class Gap>
class WindowStream {
  using Handle = std::remove_cvref_t<decltype(std::declval<Sample<S>>().block())>;

 public:
  /// Only a stream that sees `all_groups` can tell that an epoch has no windows at all.
  WindowStream(S upstream, const WindowShape& shape, std::optional<Gap> max_gap, bool all_groups)
      : upstream_{std::move(upstream)},
        cut_{shape},
        max_gap_{std::move(max_gap)},
        all_groups_{all_groups} {}

  auto next() -> std::optional<decltype(CutWindows{}(Handle{}, Run{}, 0))> {
    for (;;) {
      while (count_ == cut_.shape.windows_in(run_.rows)) {
        if (!next_run()) return std::nullopt;
      }
      auto window = cut_(block_, run_, count_++);
      if constexpr (TableSample<decltype(window)>) {
        if (!block_->has_labels(window.first_target(), window.last_target() + 1)) continue;
      }
      return window;
    }
  }

  [[nodiscard]] SampleId id() const { return cut_.from(run_, count_ - 1).id; }

 private:
  bool next_run() {
    Index first = run_.first + run_.rows;
    if (first == group_.first + group_.rows) {
      const auto group = upstream_.next();
      if (!group) {
        const bool too_short = longest_ > 0 && longest_ < cut_.shape.reach();
        if (all_groups_ && too_short) fail_no_windows(cut_.shape, longest_, cut_.counts);
        return false;
      }
      if constexpr (TableSample<Sample<S>>) {
        if (!block_) group->block()->check_shape(cut_.shape);
      }
      block_ = group->block();
      group_ = {.block = 0, .first = group->first(), .rows = length(*group), .id = upstream_.id()};
      first = group_.first + cut_.shape.skipped(group_.rows);
    } else {
      ++cut_.counts.gaps;
    }
    run_ = unbroken_run(group_, first, *block_, max_gap_);
    longest_ = std::max(longest_, run_.rows);
    count_ = 0;
    return true;
  }

  S upstream_;
  CutWindows cut_;
  std::optional<Gap> max_gap_;
  bool all_groups_;
  Handle block_;
  Run group_;
  Run run_;
  Index count_ = 0;
  Index longest_ = 0;
};

}  // namespace ddpstream::detail
