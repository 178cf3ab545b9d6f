#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <utility>

#include "ddpstream/table/date_order.hpp"
#include "ddpstream/table/detail/time/civil.hpp"
#include "ddpstream/table/detail/time/dates.hpp"

// A table stores each time as 64-bit ticks. These types say how to interpret them.
namespace ddpstream::detail {

/// Among the numeric units, and among the calendar units, a later one is finer.
enum class TimeUnit : unsigned char { integer, real, day, millisecond, microsecond, nanosecond };

constexpr bool is_calendar(TimeUnit unit) { return unit >= TimeUnit::day; }

constexpr std::int64_t nanoseconds_in(TimeUnit unit) {
  switch (unit) {
    case TimeUnit::day:
      return nanoseconds_per_day;
    case TimeUnit::millisecond:
      return 1'000'000;
    case TimeUnit::microsecond:
      return 1'000;
    default:
      return 1;
  }
}

/// Flips the bits of negative doubles, so that they sort as integers. It is its own inverse.
constexpr std::int64_t sortable(std::int64_t bits) {
  return bits < 0 ? bits ^ std::numeric_limits<std::int64_t>::max() : bits;
}

constexpr std::int64_t real_to_ticks(double real) {
  return sortable(std::bit_cast<std::int64_t>(real + 0.0));
}

constexpr double ticks_to_real(std::int64_t ticks) {
  return std::bit_cast<double>(sortable(ticks));
}

/// What the integers of a time column count. Parquet stores durations and periods as integers. They
/// compare with a number as integers, and with a date or a span by their meaning.
struct Counting {
  enum class Kind : unsigned char {
    nothing,
    duration,  ///< `size` nanoseconds each.
    span,      ///< The same, from a user's literal. It never compares with a plain number.
    period,    ///< `size` nanoseconds each, from `origin` days after the start of 1970.
    months,    ///< `size` months each, from `origin` months after it.
  };

  Kind kind = Kind::nothing;
  int origin = 0;
  std::int64_t size = 0;

  [[nodiscard]] bool is_elapsed() const { return kind == Kind::duration || kind == Kind::span; }
  [[nodiscard]] bool is_period() const { return kind >= Kind::period; }

  bool operator==(const Counting&) const = default;
};

/// What the ordinals of pandas' periods count, given a frequency such as `M`, `Q-NOV` or `15min`.
inline Counting counting_of_periods(std::string_view frequency) {
  using enum Counting::Kind;
  constexpr std::array<std::pair<std::string_view, std::int64_t>, 13> sizes{
      {{"D", nanoseconds_per_day},
       {"h", 3'600'000'000'000},
       {"H", 3'600'000'000'000},
       {"min", 60'000'000'000},
       {"T", 60'000'000'000},
       {"s", 1'000'000'000},
       {"S", 1'000'000'000},
       {"ms", 1'000'000},
       {"L", 1'000'000},
       {"us", 1'000},
       {"U", 1'000},
       {"ns", 1},
       {"N", 1}}};
  constexpr std::array<std::string_view, 7> weekdays{"SUN", "MON", "TUE", "WED",
                                                     "THU", "FRI", "SAT"};
  Scanner in{frequency};
  in.take_while(is_digit);  // A multiple does not change what the ordinals count.
  const std::string_view name = in.take_while(is_letter);
  const bool anchored = in.accept("-");  // At the day or month that ends a period.
  if (name == "W") {
    const auto last = std::ranges::find(weekdays, anchored ? in.rest() : "SUN") - weekdays.begin();
    if (last == std::ssize(weekdays)) return {};
    return {period, static_cast<int>(last) - 10, 7 * nanoseconds_per_day};
  }
  const int origin = anchored ? scan_month_name(in) - 12 : 0;
  if (!in.done()) return {};
  if (name == "Y" || name == "A") return {months, origin, 12};
  if (name == "Q") return {months, origin, 3};
  if (name == "M") return {months, 0, 1};
  for (const auto& [known, size] : sizes) {
    if (name == known) return {period, 0, size};
  }
  return {};
}

/// How the ticks of a table's time column are to be read.
struct TimeFormat {
  TimeUnit unit = TimeUnit::integer;
  bool utc = false;                      ///< Its timestamps have a zone.
  DateOrder order = DateOrder::unknown;  ///< Applies to ambiguous dates in text.
  std::int16_t least_offset = 0;         ///< The range of UTC offsets in the text, in minutes.
  std::int16_t most_offset = 0;
  Counting counting{};
};

/// Makes `format` fine enough to hold `other` too. Returns false if the two are incompatible.
inline bool widen(std::optional<TimeFormat>& format, const TimeFormat& other) {
  TimeFormat& wide = format ? *format : format.emplace(other);
  const bool alike = is_calendar(wide.unit) == is_calendar(other.unit);
  wide.unit = std::max(wide.unit, other.unit);
  if (other.utc) {
    wide.least_offset =
        wide.utc ? std::min(wide.least_offset, other.least_offset) : other.least_offset;
    wide.most_offset = wide.utc ? std::max(wide.most_offset, other.most_offset) : other.most_offset;
    wide.utc = true;
  }
  if (wide.counting.is_elapsed() && other.counting.is_elapsed()) {
    wide.counting.size = std::min(wide.counting.size, other.counting.size);
    return alike;
  }
  if (wide.counting == Counting{}) wide.counting = other.counting;
  return alike && (other.counting == Counting{} || other.counting == wide.counting);
}

}  // namespace ddpstream::detail
