#pragma once

#include <algorithm>

#include "ddpstream/table/detail/decode/rows.hpp"
#include "ddpstream/table/detail/index/blocks.hpp"

namespace ddpstream::detail {

/// The decoded rows of one block, as a `RowStore` keeps them.
class StoredBlock {
 public:
  StoredBlock(const GroupIndex& index, const BlockSpan& span, const Rows& rows)
      : rows_{rows}, index_{&index}, span_{&span} {}

  [[nodiscard]] const Rows& rows() const { return rows_; }
  [[nodiscard]] const BlockSpan& span() const { return *span_; }
  [[nodiscard]] Time time(Index row) const { return {rows_.times[row], index_->time_format}; }

  /// Whether a row comes more than `span` after the one before it.
  [[nodiscard]] bool follows_gap(Index row, const TimeSpan& span) const {
    return index_->zone.exceeds(time(row - 1), time(row), span);
  }

  /// The first row in `(first, end)` with the time of the one before it, or `end`.
  [[nodiscard]] Index next_repeat(Index first, Index end) const {
    return std::min(std::adjacent_find(rows_.times + first, rows_.times + end) - rows_.times + 1,
                    end);
  }

 private:
  Rows rows_;
  const GroupIndex* index_;
  const BlockSpan* span_;
};

}  // namespace ddpstream::detail
