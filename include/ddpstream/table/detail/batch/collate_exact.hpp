#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "ddpstream/table/detail/batch/table_state.hpp"

// Collates the option `columns`.
namespace ddpstream::detail {

struct ExactRow {
  const TableState* table;  ///< In a `Mix`, each may be another.
  const float* values;      ///< Null for padding and for a missing period.
};

/// An integer or a boolean that is null is 0.
inline ColumnValue exact_value(const ExactRow& row, const Roles::Exact& column) {
  using enum Roles::Exact::Kind;
  const std::optional<std::uint64_t> bits = exact_in(row.values, column);
  switch (column.kind) {
    case integer:
      return static_cast<std::int64_t>(bits.value_or(0));
    case unsigned_integer:
      return bits.value_or(0);
    case boolean:
      return bits.value_or(0) != 0;
    case real:
      return bits ? std::bit_cast<double>(*bits) : std::numeric_limits<double>::quiet_NaN();
    case time:
      return bits ? std::optional{Time{static_cast<std::int64_t>(*bits), column.format}}
                  : std::nullopt;
    default:
      return bits ? row.table->table().dataset.dictionaries()[column.dictionary].keys()[*bits] : "";
  }
}

inline void collate_exact(std::span<const ExactRow> rows, NamedArrays& batch) {
  for (const Roles::Exact& column : rows[0].table->roles().exact) {
    const auto collate = [&]<class T>(const T& /*first*/) {
      const auto value = [&](const ExactRow& row) { return std::get<T>(exact_value(row, column)); };
      if constexpr (std::same_as<T, std::string_view>) {
        for (auto& texts = batch.text[column.name]; const ExactRow& row : rows)
          texts.emplace_back(value(row));
      } else if constexpr (std::is_arithmetic_v<T>) {
        const Array<T> numbers{{length(rows)}};
        std::ranges::transform(rows, numbers.data(), value);
        batch.columns[column.name] = numbers;
      } else {
        const Array<Index> ticks{{length(rows)}};
        std::ranges::transform(rows, ticks.data(), [&](const ExactRow& row) {
          return static_cast<Index>(
              exact_in(row.values, column).value_or(static_cast<std::uint64_t>(Tile::null_time)));
        });
        batch.columns[column.name] = ticks;
      }
    };
    std::visit(collate, exact_value(rows[0], column));
  }
}

/// A window has the values of its last input row.
inline NamedArrays collate_exact(const WindowRefs& windows) {
  NamedArrays batch;
  if (windows.firsts.empty() || windows.firsts[0].first->roles().exact.empty()) return batch;
  std::vector<ExactRow> rows;
  rows.reserve(windows.firsts.size());
  for (const auto& [block, first] : windows.firsts) {
    const Series series = block->series(first);
    const auto last = series.row_at(series.period_at(first) + windows.length - 1);
    rows.push_back({&block->view().state(), last ? series.values(*last) : nullptr});
  }
  collate_exact(rows, batch);
  return batch;
}

}  // namespace ddpstream::detail
