#pragma once

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "ddpstream/array/detail/dense_blocks.hpp"
#include "ddpstream/table/detail/batch/collate_windows.hpp"

namespace ddpstream::detail {

/// Builds the dense form of a block by collating synthetic windows, which tile each segment and its
/// padding. The future rows of one tile are its targets, and are the past rows of the next.
class DenseBlockBuilder {
 public:
  /// For windows like this one, in its block.
  explicit DenseBlockBuilder(const WindowRefs& window)
      : block_{window.firsts[0].first},
        length_{window.length},
        to_target_{window.to_target},
        targets_{window.targets} {
    if (!block_->is_masked()) return;
    const BlockSpan& span = block_->stored().span();
    const auto first_of = [&](std::size_t group) {
      const auto& all = block_->view().settings().segments;
      return all ? std::ranges::lower_bound(*all, group, {}, &Segment::group) - all->begin()
                 : static_cast<Index>(group);
    };
    first_segment_ = first_of(span.first_group);
    for (Index i = first_segment_, end = first_of(span.end_group); i < end; ++i) {
      const Segment segment = block_->view().segment(i, block_->index());
      firsts_.push_back(segment.first);
      starts_.push_back(starts_.back() +
                        (pieces_in(before() + segment.periods + ahead(), length_) * length_));
    }
  }

  [[nodiscard]] DenseLayout layout() const {
    if (!block_->is_masked()) {
      const Roles& r = block_->roles();
      return {
          .format = {.row_bytes = 4 * (r.width() + 1),
                     .cuts = {{0, 0, length_}, {1, to_target_, r.labels.empty() ? 0 : targets_}}},
          .rows = block_->stored().span().rows,
          .row_of = [](Index place) { return Place::of(place).row; }};
    }
    const auto row_of = [starts = starts_, firsts = firsts_, first = first_segment_,
                         padding = before() - 1](Index place) {
      const auto [segment, row] = Place::of(place);
      return starts[to_size(segment - first)] + padding + row - firsts[to_size(segment - first)];
    };
    return {.format = masked_format(), .rows = starts_.back(), .row_of = row_of};
  }

  [[nodiscard]] WindowRefs tiles() const {
    const Index rows = block_->stored().span().rows;
    if (!block_->is_masked()) return {false, rows, 0, rows, {{block_, Place{0, 0}.packed()}}};
    WindowRefs tiles{true, length_, length_, length_};
    for (std::size_t i = 0; i < firsts_.size(); ++i) {
      for (Index row = 0; row < starts_[i + 1] - starts_[i]; row += length_) {
        const Place place{first_segment_ + static_cast<Index>(i), firsts_[i] + row - before()};
        tiles.firsts.emplace_back(block_, place.packed());
      }
    }
    return tiles;
  }

 private:
  /// With horizon 0 a target is a row before those ahead, so all cuts count from one row early.
  [[nodiscard]] Index before() const { return length_ + 1; }
  [[nodiscard]] Index ahead() const { return to_target_ + targets_ - length_; }

  [[nodiscard]] DenseFormat masked_format() const {
    const TableView::Settings& view = block_->view().settings();
    const Roles& r = block_->roles();
    const Index floats = length(r.numbers) + length(r.future_numbers) + length(r.labels) + 1;
    const Index codes = length(r.categories) + length(r.future_categories) +
                        (2 * length(view.state->calendar.parts()));
    DenseFormat made{.row_bytes = (4 * floats) + (8 * codes) + 2 + length(r.labels),
                     .scales = view.scale != ScaleBy::nothing};
    for (const std::size_t past : {0U, 1U, 2U}) made.cuts.push_back({past, 1, length_});
    for (const std::size_t future : {3U, 4U, 5U}) made.cuts.push_back({future, 1, ahead()});
    for (const std::size_t target : {8U, 9U, 10U})
      made.cuts.push_back({target, to_target_ - length_ + 1, targets_});
    for (std::size_t i = 0; made.scales && i < r.numbers.size(); ++i) {
      if (r.label_of_number[i] < r.labels.size())
        made.labels_in_x.emplace_back(i, r.label_of_number[i]);
    }
    return made;
  }

  const TableBlock* block_;
  Index length_;
  Index to_target_;
  Index targets_;
  Index first_segment_ = 0;
  std::vector<Index> firsts_;     // Each segment's first row in the stored block.
  std::vector<Index> starts_{0};  // The same in the dense block, and then the total.
};

}  // namespace ddpstream::detail
