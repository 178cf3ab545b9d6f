#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>

#include "ddpstream/table/date_order.hpp"
#include "ddpstream/table/detail/base/scanner.hpp"
#include "ddpstream/table/detail/time/civil.hpp"

// Parses dates and times in common formats. Ambiguous text is rejected.
namespace ddpstream::detail {

/// An English month's name, or its first three letters or more.
inline int scan_month_name(Scanner& in) {
  constexpr std::array<std::string_view, 12> names{"january",   "february", "march",    "april",
                                                   "may",       "june",     "july",     "august",
                                                   "september", "october",  "november", "december"};
  const std::string_view word = in.take_while(is_letter);
  in.accept(".");
  for (int month = 1; const std::string_view name : names) {
    if (word.size() >= 3 && same_but_for_case(word, name.substr(0, word.size()))) return month;
    ++month;
  }
  in.require(false);
  return 1;
}

/// Four digits, or two if `may_be_short`: 69 to 99 are then in the 1900s, as in POSIX.
inline int scan_year(Scanner& in, bool may_be_short) {
  const std::size_t before = in.rest().size();
  const int year = in.digits(2, 4, 9999);
  const std::size_t digits = before - in.rest().size();
  in.require(digits == 4 || (digits == 2 && may_be_short));
  if (digits == 4) return year;
  return year + (year < 69 ? 2000 : 1900);
}

/// `1/3/2024` or `1.3.2024`, from the first separator on.
inline std::chrono::year_month_day scan_year_last(Scanner& in, int first, char separator,
                                                  DateOrder order) {
  const int second = in.digits(1, 2, 31);
  in.expect({&separator, 1});
  const int year = scan_year(in, order != DateOrder::unknown);
  if (order == DateOrder::unknown) {
    in.require(separator == '.' || first > 12 || second > 12 || first == second);
    order = separator == '.' || first > 12 ? DateOrder::day_first : DateOrder::month_first;
  }
  return order == DateOrder::day_first ? make_date(year, second, first)
                                       : make_date(year, first, second);
}

inline std::chrono::year_month_day scan_date(Scanner& in, DateOrder order) {
  if (!in.at_digit()) {  // March 1, 2024
    const int month = scan_month_name(in);
    in.expect(" -");
    const int day = in.digits(1, 2, 31);
    in.accept(",");
    in.expect(" -");
    return make_date(scan_year(in, false), month, day);
  }
  if (Scanner{in}.take_while(is_digit).size() == 4) {  // 2024-03-01, 2024/3/1, or the month 2024-03
    const int year = scan_year(in, false);
    const char separator = in.take("-/.");
    if (separator == '-' && in.rest().size() == 2) return make_date(year, in.digits(2, 2, 12), 1);
    const int month = in.digits(1, 2, 12);
    in.expect({&separator, 1});
    return make_date(year, month, in.digits(1, 2, 31));
  }
  const int first = in.digits(1, 2, 31);
  const char separator = in.take("-/. ");
  in.require(separator != 0);
  if (separator != ' ' && in.at_digit()) return scan_year_last(in, first, separator, order);
  in.accept(" ");  // 1 March 2024, or 01-Mar-24
  const int month = scan_month_name(in);
  in.expect(" -/");
  return make_date(scan_year(in, true), month, first);
}

/// The digits after the point of a number of seconds, as nanoseconds.
inline std::int64_t scan_fraction(Scanner& in) {
  std::int64_t weight = nanoseconds_per_second / 10;
  std::int64_t fraction = weight * in.digits(1, 1, 9);
  while (weight > 1 && in.at_digit()) fraction += (weight /= 10) * in.digits(1, 1, 9);
  return fraction;
}

/// `h:mm[:ss[.fraction]][ AM|PM][Z|UTC|+hh[:mm]|-hh[:mm]]`, as the time since midnight in UTC.
inline void scan_time_of_day(Scanner& in, Instant& instant) {
  int hour = in.digits(1, 2, 23);
  in.expect(":");
  std::int64_t seconds = std::int64_t{60} * in.digits(2, 2, 59);
  std::int64_t fraction = 0;
  if (in.accept(":")) {
    seconds += in.digits(2, 2, 59);
    if (in.accept(".,")) fraction = scan_fraction(in);
  }
  in.skip_spaces();
  if (const bool afternoon = in.accept_word("pm"); afternoon || in.accept_word("am")) {
    in.require(hour >= 1 && hour <= 12);
    hour = (hour % 12) + (afternoon ? 12 : 0);
    in.skip_spaces();
  }
  seconds += std::int64_t{3600} * hour;
  if (const char sign = in.take("+-"); sign != 0) {
    std::int64_t offset = std::int64_t{3600} * in.digits(2, 2, 23);
    if (in.accept(":") || in.at_digit()) offset += std::int64_t{60} * in.digits(2, 2, 59);
    seconds += sign == '+' ? -offset : offset;
    instant.zoned = true;
    instant.offset = static_cast<std::int16_t>((sign == '+' ? offset : -offset) / 60);
  } else {
    instant.zoned = in.accept("Zz") || in.accept_word("utc") || in.accept_word("gmt");
  }
  instant.nanoseconds = (seconds * nanoseconds_per_second) + fraction;
}

/// A date, with or without a time of day.
inline std::optional<Instant> parse_instant(std::string_view text, DateOrder order) {
  Scanner in{text};
  const std::chrono::year_month_day date = scan_date(in, order);
  Instant instant;
  if (in.accept("Tt, ")) {
    in.skip_spaces();
    scan_time_of_day(in, instant);
  }
  if (!in.done() || !date.ok()) return std::nullopt;
  instant.days = std::chrono::sys_days{date}.time_since_epoch().count();
  return instant;
}

/// The nanoseconds in a duration as pandas writes it: `2 days 09:30:00`, or `-1 days +23:00:00`.
inline std::optional<std::int64_t> parse_duration(std::string_view text) {
  Scanner in{text};
  const std::int64_t sign = in.accept("-") ? -1 : 1;
  const std::int64_t days = sign * in.digits(1, 5, 99'999);
  if (!in.accept_word(" day")) return std::nullopt;
  in.accept("s");
  in.accept(",");
  Instant rest;
  if (in.skip_spaces()) {
    in.accept("+");
    scan_time_of_day(in, rest);
  }
  if (!in.done() || rest.zoned) return std::nullopt;
  return (days * nanoseconds_per_day) + rest.nanoseconds;
}

/// The date order that a text implies, as 13/01/2024 does, or `unknown`.
inline DateOrder implied_date_order(std::string_view text) {
  if (!parse_instant(text, DateOrder::unknown)) return DateOrder::unknown;
  if (!parse_instant(text, DateOrder::month_first)) return DateOrder::day_first;
  return parse_instant(text, DateOrder::day_first) ? DateOrder::unknown : DateOrder::month_first;
}

/// Completes a message about a text that could not be read as a time.
inline const char* why_not_a_time(std::string_view text, DateOrder order) {
  const bool fits_one =
      parse_instant(text, DateOrder::day_first) || parse_instant(text, DateOrder::month_first);
  if (!fits_one)
    return "is not a time; write a number, 2024-03-01 or 2024-03-01T09:30, or give the time format";
  if (order != DateOrder::unknown)
    return "has its day and month the other way round; write 2024-03-01";
  return "is an ambiguous date; give the date order, day-first or month-first, or write 2024-03-01";
}

}  // namespace ddpstream::detail
