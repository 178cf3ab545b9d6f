#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <string>

// Calendar arithmetic and ISO 8601 formatting. `std::format` would add seconds of compile time.
namespace ddpstream::detail {

inline constexpr std::int64_t nanoseconds_per_second = 1'000'000'000;
inline constexpr std::int64_t nanoseconds_per_day = 86'400 * nanoseconds_per_second;

/// A point in time, split into days and nanoseconds so that no date overflows.
struct Instant {
  std::int64_t days = 0;         ///< Since 1970-01-01.
  std::int64_t nanoseconds = 0;  ///< Since midnight. An offset from UTC may take it out of its day.
  bool zoned = false;
  std::int16_t offset = 0;  ///< The UTC offset that it was written with, in minutes.
};

inline std::chrono::year_month_day make_date(int year, int month, int day) {
  return {std::chrono::year{year}, std::chrono::month{static_cast<unsigned>(month)},
          std::chrono::day{static_cast<unsigned>(day)}};
}

/// The same day of a later month, clamped to that month's length. A month's last day maps to the
/// later month's last day. Both dates must be within some 30,000 years of 1970.
inline std::int64_t add_months(std::int64_t days, std::int64_t months) {
  using namespace std::chrono;
  const year_month_day date{sys_days{std::chrono::days{days}}};
  const year_month_day_last end = date.year() / date.month() / last;
  const year_month_day_last later = end + std::chrono::months{months};
  const day same = date.day() == end.day() ? later.day() : std::min(date.day(), later.day());
  return sys_days{later.year() / later.month() / same}.time_since_epoch().count();
}

inline std::string padded(std::int64_t number, std::size_t width) {
  const std::string digits = std::to_string(std::abs(number));
  const std::string zeros(width > digits.size() ? width - digits.size() : 0, '0');
  return (number < 0 ? "-" : "") + zeros + digits;
}

inline std::string format_date(std::int64_t days) {
  const std::chrono::year_month_day date{std::chrono::sys_days{std::chrono::days{days}}};
  return padded(static_cast<int>(date.year()), 4) + "-" +
         padded(static_cast<unsigned>(date.month()), 2) + "-" +
         padded(static_cast<unsigned>(date.day()), 2);
}

inline std::string format_instant(Instant instant) {
  const std::int64_t seconds = instant.nanoseconds / nanoseconds_per_second;
  std::string text = format_date(instant.days) + "T" + padded(seconds / 3600, 2) + ":" +
                     padded(seconds / 60 % 60, 2) + ":" + padded(seconds % 60, 2);
  if (const std::int64_t fraction = instant.nanoseconds % nanoseconds_per_second; fraction != 0) {
    text += "." + padded(fraction, 9);
    while (text.ends_with("000")) text.resize(text.size() - 3);
  }
  return text;
}

}  // namespace ddpstream::detail
