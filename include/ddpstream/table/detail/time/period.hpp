#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <string>

#include "ddpstream/table/detail/time/zone.hpp"

namespace ddpstream::detail {

/// The step from one row to the next that a table should have.
///
/// A time belongs to the nearest period of mean length. Calendar months, and days with a daylight
/// saving change, deviate from that mean by far less than a quarter.
class Period {
 public:
  Period(const std::string& every, const TimeFormat& format, const Zone& zone)
      : business_days_{business_days_in(every)},
        span_{TimeSpan::parse(business_days_ > 0 ? "1d" : every)},
        format_{format},
        zone_{&zone} {
    const bool is_clock = is_calendar(span_.unit_);
    const Counting& counting = format.counting;
    long double tick = 1;
    if (is_clock && counting.kind == Counting::Kind::months) {
      tick = counting.size * TimeSpan::mean_month;
    } else if (is_clock && counting != Counting{}) {
      tick = counting.size;
    } else if (is_clock) {
      digits_ = !is_calendar(format.unit);
      tick = nanoseconds_in(digits_ ? TimeUnit::day : format.unit);
    } else if (format.unit > TimeUnit::day) {
      fail({"the period of timestamps needs a unit, such as 15m, 1d or 1mo, and ", every,
            " has none"});
    }
    step_ = static_cast<double>(span_.value_ / tick);
    if (step_ >= 1 || (step_ > 0 && format.unit == TimeUnit::real && !digits_)) return;
    fail({"the period ", every, " is shorter than the time column's unit; give a longer one"});
  }

  /// The distance from `first` to `later`, in periods.
  [[nodiscard]] double between(std::int64_t first, std::int64_t later) const {
    if (business_days_ > 0) {
      const Index days = business_number(local_day(later)) - business_number(local_day(first));
      return static_cast<double>(days) / static_cast<double>(business_days_);
    }
    if (digits_) return static_cast<double>(day_of(later) - day_of(first)) / step_;
    if (format_.unit == TimeUnit::real)
      return (ticks_to_real(later) - ticks_to_real(first)) / step_;
    const auto ticks = static_cast<std::uint64_t>(later) - static_cast<std::uint64_t>(first);
    return static_cast<double>(ticks) / step_;
  }

  [[nodiscard]] std::int64_t after(std::int64_t first, Index periods) const {
    if (business_days_ > 0) {  // From here on, a period is a calendar day.
      const std::int64_t day = local_day(first);
      const std::int64_t number = business_number(day) + (periods * business_days_);
      periods = first_monday + (7 * floor_divide(number, 5)) +
                (number - (5 * floor_divide(number, 5))) - day;
    }
    const auto moved = [&](std::int64_t ticks, TimeUnit unit) {
      const auto size = static_cast<long double>(nanoseconds_in(unit));
      return std::llround(zone_->later(ticks * size, span_, periods) / size);
    };
    if (digits_) return digits_of(moved(day_of(first), TimeUnit::day));
    if (is_calendar(format_.unit) && is_calendar(span_.unit_)) return moved(first, format_.unit);
    const double distance = static_cast<double>(periods) * step_;
    if (format_.unit == TimeUnit::real) return real_to_ticks(ticks_to_real(first) + distance);
    return first + std::llround(distance);
  }

 private:
  static constexpr std::int64_t first_monday = 4;  // Of 1970, in days since its start.

  /// The number in a period such as `1b`, or 0 for any other.
  static Index business_days_in(std::string_view every) {
    if (!every.ends_with('b')) return 0;
    return std::max<Index>(parse_number<int>(every.substr(0, every.size() - 1)).value_or(0), 0);
  }

  static std::int64_t floor_divide(std::int64_t number, std::int64_t by) {
    return (number / by) - (number % by < 0 ? 1 : 0);
  }

  /// Counts the days from Monday to Friday since `first_monday`.
  static std::int64_t business_number(std::int64_t day) {
    const std::int64_t weeks = floor_divide(day - first_monday, 7);
    const std::int64_t weekday = day - first_monday - (7 * weeks);
    if (weekday < 5) return (5 * weeks) + weekday;
    fail({"the period is in business days, and a row on ", format_date(day),
          " is on a weekend; give the zone in which it is not, or remove such rows, or give the "
          "period 1d"});
  }

  /// A time's day on the clock of the table's zone. Text has only offsets, and by the greatest of
  /// them each midnight stays in its day.
  [[nodiscard]] std::int64_t local_day(std::int64_t ticks) const {
    const auto date = Time{ticks, format_}.as_date();
    if (!date) return day_of(ticks);  // It throws.
    const std::int64_t own = date->ticks_in(date->format()).value_or(0);
    if (date->format().unit == TimeUnit::day) return own;
    const std::int64_t seconds =
        floor_divide(own, nanoseconds_per_second / nanoseconds_in(date->format().unit));
    return floor_divide(
        seconds + zone_->offset_at(seconds) + (std::int64_t{60} * format_.most_offset), 86'400);
  }

  [[nodiscard]] std::int64_t day_of(std::int64_t ticks) const {
    const Time time{ticks, format_};
    if (const auto date = time.as_date()) return date->ticks_in(date->format()).value_or(0);
    fail({"the time ", time.to_string(), " is a plain number, so its period is a number too; ",
          "give one, or a time format"});
  }

  [[nodiscard]] std::int64_t digits_of(std::int64_t day) const {
    const std::chrono::year_month_day date{std::chrono::sys_days{std::chrono::days{day}}};
    const std::int64_t digits = (static_cast<int>(date.year()) * std::int64_t{10'000}) +
                                (static_cast<unsigned>(date.month()) * std::int64_t{100}) +
                                static_cast<unsigned>(date.day());
    return Time{digits}.ticks_in(format_).value_or(digits);
  }

  Index business_days_;
  TimeSpan span_;
  TimeFormat format_;
  const Zone* zone_;
  double step_ = 1;      // In ticks, or in days.
  bool digits_ = false;  // The times are dates such as 20240301.
};

}  // namespace ddpstream::detail
