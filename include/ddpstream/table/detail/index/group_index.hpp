#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "ddpstream/table/detail/base/key_table.hpp"
#include "ddpstream/table/detail/decode/row_counts.hpp"
#include "ddpstream/table/detail/time/zone.hpp"
#include "ddpstream/table/time.hpp"

namespace ddpstream::detail {

/// The number of rows that repeat an earlier row's key and time, and the first such row.
struct Repeated {
  Index rows = 0;
  std::size_t group = 0;
  std::int64_t time = 0;

  void add(const Repeated& later) {
    if (rows == 0) *this = {.group = later.group, .time = later.time};
    rows += later.rows;
  }
};

/// The index of a table's groups. Its size grows with the groups and chunks, and not the rows.
///
/// In the grouped order, groups are sorted by their first row in the files. A group's rows are
/// sorted by time, and equal times keep the files' order.
struct GroupIndex {
  KeyList keys;
  Mappable<Index> first_seen;       ///< Each group's first row in the files.
  Mappable<Index> starts;           ///< Its first row in the grouped order; then the total.
  std::vector<Index> chunk_starts;  ///< The number of kept rows before each chunk.
  RowCounts counts;
  TimeFormat time_format;
  bool in_order = true;     ///< Whether the files are in the grouped order.
  Repeated repeated;        ///< Complete only if `in_order`.
  std::string mixed_zones;  ///< The text of that finding.
  Zone zone;                ///< Not cached.

  [[nodiscard]] std::size_t groups() const { return keys.size(); }
  [[nodiscard]] Index rows() const { return starts.back(); }
  [[nodiscard]] Index rows_in(std::size_t group) const { return starts[group + 1] - starts[group]; }

  /// The group with the most rows in `[first, end)`.
  [[nodiscard]] std::size_t longest(std::size_t first, std::size_t end) const {
    std::size_t found = first;
    for (std::size_t group = first; group < end; ++group) {
      if (rows_in(group) > rows_in(found)) found = group;
    }
    return found;
  }

  /// Maps each key to its group's number.
  [[nodiscard]] KeyTable key_table() const {
    KeyTable table;
    for (std::size_t group = 0; group < groups(); ++group) table.add(keys[group]);
    return table;
  }

  /// The members that are cached.
  auto stored() {
    return std::tie(keys.bytes, keys.starts, first_seen, starts, chunk_starts, counts.filtered,
                    counts.skipped, counts.repeats, counts.nulls, time_format, in_order, repeated,
                    mixed_zones);
  }
};

}  // namespace ddpstream::detail
