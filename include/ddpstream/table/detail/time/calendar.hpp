#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "ddpstream/table/detail/time/zone.hpp"

namespace ddpstream::detail {

/// The categorical columns that come from a row's time, on the clock of the table's zone.
class Calendar {
  using Days = std::chrono::sys_days;

  struct Moment {
    Days day;
    std::chrono::year_month_day date{};
    Index seconds = 0;  // Since midnight.
  };

 public:
  struct Part {
    std::string_view name;
    Index least;
    Index most;
    Index (*of)(const Moment&);
  };

  Calendar(const std::vector<std::string>& names, const TimeFormat& format, const Zone& zone)
      : format_{&format}, zone_{&zone} {
    for (const std::string& name : names) {
      const auto* found = std::ranges::find(all, name, &Part::name);
      if (found == all.end()) {
        fail({quote(name), " is no part of the calendar; they are ",
              listed(all | std::views::transform(&Part::name))});
      }
      parts_.push_back(*found);
    }
  }

  [[nodiscard]] const std::vector<Part>& parts() const { return parts_; }

  /// Writes a code for each part. Its least value has the code 1.
  void encode(std::int64_t ticks, Index* out) const {
    const std::chrono::sys_seconds time{std::chrono::seconds{local_seconds(ticks)}};
    const Days day = floor<std::chrono::days>(time);
    const Moment moment{day, day, (time - day).count()};
    for (const Part& part : parts_) *out++ = part.of(moment) - part.least + 1;
  }

 private:
  static Index day_of_year(Days day) {
    return (day - Days{std::chrono::year_month_day{day}.year() / 1 / 1}).count() + 1;
  }
  static Index weekday(const Moment& m) { return std::chrono::weekday{m.day}.iso_encoding(); }
  static Index month(const Moment& m) { return static_cast<unsigned>(m.date.month()); }

  /// As in ISO 8601, a week belongs to the year of its Thursday.
  static Index week(const Moment& m) {
    return (day_of_year(m.day + std::chrono::days{4 - weekday(m)}) + 6) / 7;
  }

  // NOLINTNEXTLINE(bugprone-throwing-static-initialization): none of it can throw
  static inline const std::array<Part, 8> all{{
      {"quarter", 1, 4, [](const Moment& m) { return (month(m) + 2) / 3; }},
      {"month", 1, 12, month},
      {"week", 1, 53, week},
      {"day", 1, 31, [](const Moment& m) -> Index { return static_cast<unsigned>(m.date.day()); }},
      {"dayofyear", 1, 366, [](const Moment& m) { return day_of_year(m.day); }},
      {"weekday", 1, 7, weekday},
      {"hour", 0, 23, [](const Moment& m) { return m.seconds / 3600; }},
      {"minute", 0, 59, [](const Moment& m) { return m.seconds / 60 % 60; }},
  }};

  [[nodiscard]] std::int64_t local_seconds(std::int64_t ticks) const {
    const TimeFormat& format = *format_;
    std::int64_t size = nanoseconds_in(format.unit);
    if (!is_calendar(format.unit)) {
      const auto date = Time{ticks, format}.as_date();
      if (!date) {
        fail({"the time ", Time{ticks, format}.to_string(), " is no date, so it has no calendar; ",
              "give a time format, or leave the calendar out"});
      }
      ticks = date->ticks_in(date->format()).value_or(0);
      size = nanoseconds_in(date->format().unit);
    }
    if (size == nanoseconds_per_day) return ticks * 86'400;
    const std::int64_t per_second = nanoseconds_per_second / size;
    const std::int64_t seconds = (ticks / per_second) - (ticks % per_second < 0 ? 1 : 0);
    const bool has_one_offset = format.least_offset == format.most_offset;  // Only text has any.
    return seconds + zone_->offset_at(seconds) + (has_one_offset ? 60 * format.most_offset : 0);
  }

  const TimeFormat* format_;
  const Zone* zone_;
  std::vector<Part> parts_;
};

}  // namespace ddpstream::detail
