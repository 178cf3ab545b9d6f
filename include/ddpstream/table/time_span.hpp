#pragma once

#include <array>
#include <chrono>
#include <cmath>
#include <compare>
#include <concepts>
#include <cstdint>
#include <optional>
#include <ratio>
#include <string_view>
#include <tuple>

#include "ddpstream/core/detail/base/hash.hpp"
#include "ddpstream/core/detail/base/parse.hpp"
#include "ddpstream/core/error.hpp"
#include "ddpstream/table/detail/time/ticks.hpp"

namespace ddpstream {
namespace detail {

template <class T>
concept Number = std::integral<T> || std::floating_point<T>;

class Period;
class Zone;

}  // namespace detail

/// The difference of two times in a table. It compares with a `std::chrono` duration, or with a
/// number if the times are numbers or whole days.
///
/// As a `max_gap`, a whole number of days, weeks, months or years follows the calendar.
class TimeSpan {
 public:
  TimeSpan() = default;

  // NOLINTBEGIN(google-explicit-constructor): so that max_gap takes these as they are
  TimeSpan(detail::Number auto number) : value_{static_cast<long double>(number)} {}

  template <class Rep, class Period>
  TimeSpan(std::chrono::duration<Rep, Period> duration)
      : TimeSpan{std::chrono::duration<long double, std::nano>{duration}.count(),
                 detail::TimeUnit::nanosecond} {
    if (duration != std::chrono::floor<std::chrono::duration<std::int64_t, Period>>(duration))
      return;
    if (std::ratio_divide<Period, std::chrono::days::period>::den == 1) step_ = Step::days;
    if (std::ratio_divide<Period, std::chrono::months::period>::den == 1) step_ = Step::months;
  }
  // NOLINTEND(google-explicit-constructor)

  /// `value` is a number, or nanoseconds for a calendar unit. Spans that differ by no more than
  /// `slack` compare equal.
  TimeSpan(long double value, detail::TimeUnit unit, double slack = 0)
      : value_{value}, slack_{slack}, unit_{unit} {}

  /// Reads a number, or one with a unit: ns, us, ms, s, m or min, h, d, w, mo or y.
  static TimeSpan parse(std::string_view text) {
    if (const auto span = try_parse(text)) return *span;
    detail::fail({detail::quote(text),
                  " is not a span of time; write a number, or one such as 90s, 15m, 1h, 7d or 1mo. "
                  "A period may also be 1b, for business days"});
  }

  friend std::partial_ordering operator<=>(TimeSpan a, TimeSpan b) {
    if (!is_calendar(a.unit_) && !is_calendar(b.unit_) &&
        std::abs(a.value_ - b.value_) <= a.slack_ + b.slack_) {
      return std::partial_ordering::equivalent;
    }
    const bool any_zero = a.value_ == 0 || b.value_ == 0;
    if (is_calendar(a.unit_) == is_calendar(b.unit_) || any_zero) return a.value_ <=> b.value_;
    return a.in_days() <=> b.in_days();
  }
  friend bool operator==(TimeSpan a, TimeSpan b) { return std::is_eq(a <=> b); }

  /// Internal. Spans with different meanings have different hashes.
  [[nodiscard]] std::uint64_t stable_hash() const {
    const auto rounded = static_cast<double>(value_);
    return detail::hash_key(std::tuple{rounded, value_ - rounded, slack_, unit_, step_});
  }

 private:
  friend class Time;
  friend detail::Period;
  friend detail::Zone;

  enum class Step : unsigned char { exact, days, months };

  static constexpr long double mean_month = 2'629'746e9;  // As in <chrono>.

  static std::optional<TimeSpan> try_parse(std::string_view text) {
    struct Unit {
      std::string_view name;
      long double nanoseconds;
      Step step = Step::exact;
    };
    constexpr std::array<Unit, 11> units{{{"ns", 1},
                                          {"us", 1e3},
                                          {"ms", 1e6},
                                          {"s", 1e9},
                                          {"m", 60e9},
                                          {"min", 60e9},
                                          {"h", 3600e9},
                                          {"d", 86'400e9, Step::days},
                                          {"w", 604'800e9, Step::days},
                                          {"mo", mean_month, Step::months},
                                          {"y", 12 * mean_month, Step::months}}};
    detail::Scanner in{text};
    const auto digits = in.take_while([](char c) { return detail::is_digit(c) || c == '.'; });
    if (const auto number = detail::parse_number<double>(digits)) {
      const auto whole = detail::parse_number<std::int64_t>(digits);
      const long double value = whole ? static_cast<long double>(*whole) : *number;
      if (in.done()) return TimeSpan{value};
      in.skip_spaces();
      for (const auto& [name, nanoseconds, step] : units) {
        if (in.rest() != name) continue;
        TimeSpan span{std::round(value * nanoseconds), detail::TimeUnit::nanosecond};
        if (value == std::round(value)) span.step_ = step;
        return span;
      }
    }
    return std::nullopt;
  }

  [[nodiscard]] long double in_days() const {
    if (unit_ > detail::TimeUnit::day) {
      detail::fail(
          {"a plain number and a span of clock time cannot be compared; give a duration "
           "for timestamps, and for a time column of numbers a number, or its time format"});
    }
    return value_ / static_cast<long double>(nanoseconds_in(unit_));
  }

  long double value_ = 0;
  double slack_ = 0;
  detail::TimeUnit unit_ = detail::TimeUnit::real;
  Step step_ = Step::exact;
};

}  // namespace ddpstream
