#pragma once

#include <chrono>
#include <cmath>
#include <compare>
#include <concepts>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include "ddpstream/core/detail/base/parse.hpp"
#include "ddpstream/core/detail/base/rounding.hpp"
#include "ddpstream/core/error.hpp"
#include "ddpstream/table/detail/time/dates.hpp"
#include "ddpstream/table/detail/time/ticks.hpp"
#include "ddpstream/table/options.hpp"
#include "ddpstream/table/time_span.hpp"  // IWYU pragma: export

namespace ddpstream {

/// A value of a table's time column: a number, a date, a timestamp, a duration or a period.
/// Timestamps with a zone are in UTC, and those without one count as UTC.
///
/// Compared with a date, a period counts as its start and an integer such as 20240301 as that day.
/// Comparing any other number with a date throws.
class Time {
  using Unit = detail::TimeUnit;
  using Kind = detail::Counting::Kind;

 public:
  struct Duration {
    std::int64_t ticks;
    std::chrono::nanoseconds tick;  ///< The column's unit.
  };
  struct Timestamp {
    Duration since_1970;
    bool utc;  ///< Whether the column has a zone.
  };
  using Value = std::variant<std::int64_t, double, std::chrono::sys_days, Duration, Timestamp>;

  // NOLINTBEGIN(google-explicit-constructor): so that SplitByTime takes these as they are
  Time(std::integral auto number) : Time{static_cast<std::int64_t>(number), Unit::integer} {}
  Time(double number) : Time{detail::real_to_ticks(number), Unit::real} {}
  Time(std::chrono::year_month_day date) : Time{std::chrono::sys_days{date}} {}
  Time(std::chrono::sys_days date) : Time{date.time_since_epoch().count(), Unit::day} {}

  template <class Precision>
  Time(std::chrono::sys_time<Precision> time)
      : Time{std::chrono::nanoseconds{time.time_since_epoch()}.count(), Unit::nanosecond} {}

  template <class Rep, class Period>
  Time(std::chrono::duration<Rep, Period> duration)
      : Time{std::chrono::nanoseconds{duration}.count(), {.counting = {Kind::span, 0, 1}}} {}
  // NOLINTEND(google-explicit-constructor)

  Time(std::int64_t ticks, Unit unit, bool utc = false) : Time{ticks, {.unit = unit, .utc = utc}} {}
  Time(std::int64_t ticks, const detail::TimeFormat& format) : ticks_{ticks}, format_{format} {}

  /// Parses a number, a date or timestamp in a common format, or a duration such as 90m.
  static Time parse(std::string_view text, DateOrder order = DateOrder::unknown) {
    if (const auto time = try_parse(text, order)) return *time;
    if (const auto span = try_parse_span(text)) return *span;
    detail::fail({detail::quote(text), " ", detail::why_not_a_time(text, order)});
  }

  static std::optional<Time> try_parse(std::string_view text,
                                       DateOrder order = DateOrder::unknown) {
    if (const auto integer = detail::parse_number<std::int64_t>(text)) return *integer;
    if (const auto real = detail::parse_number<double>(text); real && std::isfinite(*real))
      return *real;
    if (const auto instant = detail::parse_instant(text, order)) return of(*instant);
    const auto duration = detail::parse_duration(text);
    if (!duration) return std::nullopt;
    return Time{*duration, {.counting = {Kind::duration, 0, 1}}};
  }

  /// The exact value, in the column's own type and unit. A period gives its start.
  [[nodiscard]] Value typed_value() const {
    using Tick = std::chrono::nanoseconds;
    const Time time = format_.counting.is_period() ? as_date().value_or(*this) : *this;
    const auto [ticks, format] = std::pair{time.ticks_, time.format_};
    if (format.unit == Unit::real) return detail::ticks_to_real(ticks);
    if (format.unit == Unit::day) return std::chrono::sys_days{std::chrono::days{ticks}};
    if (format.unit != Unit::integer)
      return Timestamp{{ticks, Tick{nanoseconds_in(format.unit)}}, format.utc};
    if (format.counting.is_elapsed()) return Duration{ticks, Tick{format.counting.size}};
    return ticks;
  }

  /// A number that reads back exactly, or ISO 8601, with a Z if the column has a zone. A period is
  /// its start, and a duration its number in the column's unit.
  [[nodiscard]] std::string to_string() const {
    const Time time = format_.counting.is_period() ? as_date().value_or(*this) : *this;
    const auto [ticks, unit] = std::pair{time.ticks_, time.format_.unit};
    if (unit == Unit::integer) return std::to_string(ticks);
    if (unit == Unit::day) return detail::format_date(ticks);
    if (unit == Unit::real) return detail::exact_text(detail::ticks_to_real(ticks));
    const std::int64_t per_day = nanoseconds_in(Unit::day) / nanoseconds_in(unit);
    const std::int64_t rest = ticks % per_day;
    return detail::format_instant(
               {.days = (ticks / per_day) - (rest < 0 ? 1 : 0),
                .nanoseconds = (rest < 0 ? rest + per_day : rest) * nanoseconds_in(unit)}) +
           (format_.utc ? "Z" : "");
  }

  friend std::partial_ordering operator<=>(const Time& a, const Time& b) {
    if (a.is_stored_as(b.format_)) return a.ticks_ <=> b.ticks_;
    const auto [x, y] = a.on_common_scale(b);
    return x <=> y;
  }
  friend bool operator==(const Time& a, const Time& b) { return std::is_eq(a <=> b); }

  friend TimeSpan operator-(const Time& a, const Time& b) {
    const Unit unit = std::max(a.format_.unit, b.format_.unit);
    const auto [x, y] = a.on_common_scale(b);
    const bool numbers = a.compares_as_number(b) && a.format_.counting.kind != Kind::span;
    if (!numbers && !is_calendar(unit)) return {x - y, Unit::nanosecond};
    if (unit != Unit::real) return {x - y, unit, 0};
    return {x - y, unit, detail::rounding_between(static_cast<double>(x), static_cast<double>(y))};
  }

  // The remaining members are internal, and not part of the stable interface.

  [[nodiscard]] const detail::TimeFormat& format() const { return format_; }

  /// Converts to `format`. Returns nullopt if that is coarser, of another kind, or overflows.
  [[nodiscard]] std::optional<std::int64_t> ticks_in(const detail::TimeFormat& format) const {
    const auto [own, unit] = std::pair{format_.unit, format.unit};
    if (unit < own || is_calendar(unit) != is_calendar(own)) return std::nullopt;
    if (own == Unit::real) return ticks_;
    std::int64_t scale = nanoseconds_in(own) / nanoseconds_in(unit);
    if (format_.counting.is_elapsed() && format.counting.is_elapsed()) {
      scale = format_.counting.size / format.counting.size;
    }
    std::int64_t ticks = 0;
    if (__builtin_mul_overflow(ticks_, scale, &ticks)) return std::nullopt;
    if (unit != Unit::real) return ticks;
    const auto real = static_cast<double>(ticks);
    return real == static_cast<long double>(ticks) ? std::optional{detail::real_to_ticks(real)}
                                                   : std::nullopt;
  }

  /// Converts an instant to the coarsest unit that holds it exactly.
  static std::optional<Time> of(const detail::Instant& instant, Unit coarsest = Unit::day) {
    for (const Unit unit : {Unit::day, Unit::microsecond, Unit::nanosecond}) {
      const std::int64_t per_day = nanoseconds_in(Unit::day) / nanoseconds_in(unit);
      const bool fits = std::abs(instant.days) + 7 < max_ticks / per_day;
      if (unit < coarsest || !fits || instant.nanoseconds % nanoseconds_in(unit) != 0) continue;
      if (unit == Unit::day && instant.zoned) continue;
      return Time{(instant.days * per_day) + (instant.nanoseconds / nanoseconds_in(unit)),
                  {.unit = unit,
                   .utc = instant.zoned,
                   .least_offset = instant.offset,
                   .most_offset = instant.offset}};
    }
    return std::nullopt;
  }

  static std::optional<Time> try_parse_span(std::string_view text) {
    const auto span = TimeSpan::try_parse(text);
    if (!span || !is_calendar(span->unit_) || span->value_ >= 0x1p63L) return std::nullopt;
    return std::chrono::nanoseconds{static_cast<std::int64_t>(span->value_)};
  }

  /// This value as a date or timestamp, or nullopt if it does not represent one.
  [[nodiscard]] std::optional<Time> as_date() const {
    if (is_calendar(format_.unit)) return *this;
    const auto [kind, origin, size] = format_.counting;
    const long double number = value();
    if (number != std::round(number) || format_.counting.is_elapsed()) return std::nullopt;
    if (kind == Kind::nothing) return eight_digit_date(number);
    const long double days =
        kind == Kind::months ? number * 31 * size : number * size / detail::nanoseconds_per_day;
    if (std::abs(days) > 1e7) return std::nullopt;
    const auto count = static_cast<std::int64_t>(number);
    if (kind == Kind::months)
      return Time{detail::add_months(0, origin + (count * size)), Unit::day};
    if (size >= detail::nanoseconds_per_day)
      return Time{origin + static_cast<std::int64_t>(days), Unit::day};
    if (size == 1) return Time{count, Unit::nanosecond};
    return Time{count * (size / 1000), Unit::microsecond};
  }

  /// The length of a duration, or the time since 1970 of a value that `as_date` accepts.
  [[nodiscard]] std::optional<long double> nanoseconds() const {
    if (format_.counting.is_elapsed()) return value() * format_.counting.size;
    const auto date = as_date();
    return date ? std::optional{date->value()} : std::nullopt;
  }

 private:
  static constexpr std::int64_t max_ticks = std::numeric_limits<std::int64_t>::max();

  static std::optional<Time> eight_digit_date(long double number) {
    if (number < 1e7 || number >= 1e8) return std::nullopt;
    const auto digits = static_cast<int>(number);
    const auto date = detail::make_date(digits / 10'000, digits / 100 % 100, digits % 100);
    return date.ok() ? std::optional<Time>{date} : std::nullopt;
  }

  [[nodiscard]] bool is_stored_as(const detail::TimeFormat& format) const {
    return format_.unit == format.unit && format_.counting == format.counting;
  }

  /// The number, or nanoseconds since 1970. A long double holds any 64-bit integer on Linux.
  [[nodiscard]] long double value() const {
    if (format_.unit == Unit::real) return detail::ticks_to_real(ticks_);
    return static_cast<long double>(ticks_) *
           static_cast<long double>(nanoseconds_in(format_.unit));
  }

  [[nodiscard]] bool is_plain_number() const {
    return !is_calendar(format_.unit) && format_.counting.kind == Kind::nothing;
  }

  [[nodiscard]] bool compares_as_number(const Time& other) const {
    const auto takes = [](const Time& plain, const Time& any) {
      return plain.is_plain_number() && !is_calendar(any.format_.unit) &&
             any.format_.counting.kind != Kind::span;
    };
    return is_stored_as(other.format_) || takes(*this, other) || takes(other, *this);
  }

  /// Both values on one scale. Throws if they cannot be compared.
  [[nodiscard]] std::pair<long double, long double> on_common_scale(const Time& other) const {
    if (compares_as_number(other)) return {value(), other.value()};
    const auto [x, y] = std::pair{nanoseconds(), other.nanoseconds()};
    if (x && y && format_.counting.is_elapsed() == other.format_.counting.is_elapsed())
      return {*x, *y};
    detail::fail({"the times ", to_string(), " and ", other.to_string(),
                  " cannot be compared; give a date for a column of dates, a span such as 90m for ",
                  "durations, else a number"});
  }

  std::int64_t ticks_;
  detail::TimeFormat format_;
};

}  // namespace ddpstream
