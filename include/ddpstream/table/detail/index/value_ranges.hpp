#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "ddpstream/table/detail/decode/row_reader.hpp"

// The least and the greatest value of each feature and of the label, as they are stored.
namespace ddpstream::detail {

/// A column chunk's range by the footer's statistics, or nullopt if there are no reliable ones.
inline std::optional<ValueRange> footer_range(const Dataset& dataset, const Chunk& chunk,
                                              const Field& field) {
  using enum ValueKind;
  const ValueKind kind = field.type.kind;
  if (field.leaf < 0 || field.factor != 1 ||
      (kind != integer && kind != real && kind != unsigned_integer))
    return std::nullopt;
  const ValueRange& range = dataset.file_of(chunk).pages(chunk.row_group, field.leaf).range;
  return range.least <= range.most ? std::optional{range} : std::nullopt;
}

struct ValueRanges {
  std::vector<ValueRange> columns;
  std::vector<std::size_t> overflowing;  ///< The chunks with a value beyond float32's range.

  /// Scans a column chunk if its statistics are missing or end at a null mark, unless it is a
  /// feature whose range is already wide.
  explicit ValueRanges(const Dataset& dataset)
      : columns(dataset.fields(dataset.chunks().front()).values.size()) {
    for (std::size_t number = 0; number < dataset.chunks().size(); ++number) {
      const Chunk& chunk = dataset.chunks()[number];
      bool overflows = false;
      for (std::size_t i = 0; i < columns.size(); ++i) {
        const Field& field = dataset.fields(chunk).values[i];
        if (field.dictionary != nullptr || field.exact != nullptr) continue;
        std::optional<ValueRange> range = footer_range(dataset, chunk, field);
        overflows |= range && range->overflows();
        const auto is_mark = [&](long double end) {
          return field.marks != nullptr &&
                 (field.marks->has(Cell{end}) || field.marks->has(Cell{static_cast<float>(end)}));
        };
        if (range && (is_mark(range->least) || is_mark(range->most))) range.reset();
        if (field.type.kind == ValueKind::boolean) range = {0, 1};
        const bool is_label = dataset.roles().uses[i] == Roles::Use::label;
        if (!range && (is_label || !columns[i].is_wide()))
          range = read_range(dataset, chunk, field);
        if (!range) continue;
        overflows |= range->overflows();
        columns[i].add(*range);
      }
      if (overflows) overflowing.push_back(number);
    }
  }

 private:
  static ValueRange read_range(const Dataset& dataset, const Chunk& chunk, const Field& field) {
    ValueRange range;
    for_each_cell(dataset, chunk, field, [&](const Cell& cell) {
      if (const auto number = number_in(cell); number && !std::isnan(*number))
        range.add({*number, *number});
    });
    return range;
  }
};

}  // namespace ddpstream::detail
