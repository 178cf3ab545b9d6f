#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <ranges>

#include "ddpstream/table/block.hpp"
#include "ddpstream/table/detail/time/period.hpp"

// Padding and missing periods are never stored. A window's rows are numbered as if they were, and
// the stored ones are looked up when it is collated.
namespace ddpstream::detail {

/// A group, or its rows between two gaps that are too large.
struct Segment {
  std::uint32_t group;
  std::uint32_t first;  ///< In its block.
  std::uint32_t rows;
  std::uint32_t periods;  ///< From its first row to its last. Without `every`, these are its rows.
};

/// A segment whose rows are in memory.
struct Series {
  Segment segment{};
  Rows rows;  ///< From its first on.
  const Period* every = nullptr;

  [[nodiscard]] Index size() const { return segment.rows; }

  /// The period of a row as windows number it. It is negative in the padding.
  [[nodiscard]] Index period_at(Index place) const { return Place::of(place).row - segment.first; }

  [[nodiscard]] const float* values(Index row) const { return rows.features + (row * rows.width); }

  [[nodiscard]] Index period_of(Index row) const {
    if (segment.periods == segment.rows) return row;
    // NOLINTNEXTLINE(bugprone-incorrect-roundings): it is not negative, nor near a half
    return static_cast<Index>(every->between(rows.times[0], rows.times[row]) + 0.5);
  }

  /// The first stored row that is not before a period, or their number.
  [[nodiscard]] Index first_from(Index period) const {
    const Index most = std::clamp<Index>(period, 0, segment.rows);
    const Index least = std::clamp<Index>(period - (segment.periods - segment.rows), 0, most);
    return *std::ranges::partition_point(std::views::iota(least, most + 1), [&](Index i) {
      return i < most && period_of(i) < period;
    });
  }

  [[nodiscard]] std::optional<Index> row_at(Index period) const {
    const Index row = first_from(period);
    return row < size() && period_of(row) == period ? std::optional{row} : std::nullopt;
  }

  /// The time of a period that has that stored row, or none.
  [[nodiscard]] std::optional<std::int64_t> ticks_at(Index period, std::optional<Index> row) const {
    if (row) return rows.times[*row];
    if (every == nullptr) return std::nullopt;
    // A series that begins on 28 February follows the months' ends only if its next row does too.
    const Index from =
        segment.rows > 1 && every->after(rows.times[0], period_of(1)) != rows.times[1] ? 1 : 0;
    return every->after(rows.times[from], period - period_of(from));
  }
};

}  // namespace ddpstream::detail
