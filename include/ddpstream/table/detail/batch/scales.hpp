#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "ddpstream/table/detail/batch/column_sums.hpp"
#include "ddpstream/table/detail/batch/table_state.hpp"

// The moments of a table's columns, over the rows that pass some filters. Nulls do not count.
namespace ddpstream::detail {

/// The centre and scale that `Scale` uses. With no values, the scale is 0.
inline Moments center_and_scale(const ColumnSums& sums) {
  if (sums.count == 0) return {.deviation = 0};
  const Moments moments = sums.moments();
  if (sums.squares > 0 || moments.mean == 0) return moments;
  return {.mean = moments.mean, .deviation = std::abs(moments.mean)};
}

inline void add_known(std::span<ColumnSums> sums, const float* values) {
  for (ColumnSums& column : sums) {
    if (const float value = *values++; !is_nan(value)) column.add(value);
  }
}

inline std::vector<std::string> measured_columns(const Roles& roles) {
  return Roles::joined({&roles.numbers, &roles.static_numbers, &roles.labels});
}

/// The sums for each of `measured_columns`. Blocks are added in their order, so the sums do not
/// depend on the threads.
inline std::vector<ColumnSums> sum_columns(const TableState& state,
                                           std::span<const RowFilter> tests) {
  const Roles& roles = state.roles();
  const std::size_t numbers = roles.numbers.size();
  const std::size_t statics = roles.static_numbers.size();
  std::vector<ColumnSums> all(numbers + statics + roles.labels.size());
  std::vector blocks(state.table().blocks.size(), all);
  state.for_each_group(tests, [&](const RowsOfGroup& rows) {
    const std::span sums{blocks[rows.block_number]};
    for (Index row = 0; row < length(rows.passes); ++row) {
      if (rows.passes[to_size(row)] == 0) continue;
      add_known(sums.first(numbers), rows.row(row).features);
      add_known(sums.subspan(numbers + statics), state.labels_of(rows.row(row)));
    }
    if (rows.has_any()) add_known(sums.subspan(numbers, statics), state.statics_of(rows.group));
    for (std::size_t i = 0; i < sums.size(); ++i) {
      if (std::isfinite(sums[i].sum)) continue;
      fail({state.table().dataset.location(), ": column ", quote(measured_columns(roles)[i]),
            " has a value that is infinite as a float32, for the key ",
            quote(state.table().index.keys.decoded(rows.group).to_string()),
            ", so it has no mean; fix the value, or leave the column out"});
    }
  });
  for (const auto& block : blocks) {
    for (std::size_t i = 0; i < all.size(); ++i) all[i].add(block[i]);
  }
  return all;
}

/// The centre and scale of each label in each group.
inline Mappable<Moments> scale_groups(const TableState& state, std::span<const RowFilter> tests) {
  const std::size_t labels = state.roles().labels.size();
  std::vector<Moments> scales(state.table().index.groups() * labels);
  state.for_each_group(tests, [&](const RowsOfGroup& rows) {
    std::vector<ColumnSums> sums(labels);
    for (Index row = 0; row < length(rows.passes); ++row) {
      if (rows.passes[to_size(row)] != 0) add_known(sums, state.labels_of(rows.row(row)));
    }
    std::ranges::transform(sums, &scales[rows.group * labels], center_and_scale);
  });
  return scales;
}

/// A key as a vocabulary has it. It is the same whether a file has numbers or their text.
inline std::string spelling_of(const Key& key) {
  std::string text;
  for (const Key::Part& part : key.parts()) {
    text += std::visit([](const auto& value) { return Key{value}.to_string(); }, part) + '\0';
  }
  return text;
}

/// One label's part of what `scale_groups` gives, as a vocabulary has it.
inline VocabularyData::KeyScales scales_by_key(const KeyList& keys, std::span<const Moments> groups,
                                               std::size_t label) {
  VocabularyData::KeyScales scales;
  for (std::size_t group = 0; group < keys.size(); ++group) {
    const Moments& own = groups[(group * (groups.size() / keys.size())) + label];
    if (own.deviation != 0) scales.emplace_back(spelling_of(keys.decoded(group)), own);
  }
  std::ranges::sort(scales, {}, &std::pair<std::string, Moments>::first);
  return scales;
}

}  // namespace ddpstream::detail
