#pragma once

#include "ddpstream/core/normalization.hpp"
#include "ddpstream/table/summary.hpp"

namespace ddpstream {

/// The mean and deviation of each feature and of the label of `parquet(...) | GroupBy{...}`, over
/// all rows or over those on one `side` of a split, such as `SplitByKey{0.2}.train()`. Every rank
/// gets the same result.
///
/// For plain rows or with `Columns`, the `features` are those of `x`, `static_x` and `y` in turn.
Normalization measure(const detail::GroupedTable auto& table, const auto& side) {
  return table.node().open({}).store()->measure(detail::RowFilter::of(side));
}

Normalization measure(const detail::GroupedTable auto& table) {
  return table.node().open({}).store()->measure({});
}

}  // namespace ddpstream
