#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <ctime>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ddpstream/core/error.hpp"
#include "ddpstream/table/detail/time/dates.hpp"

namespace ddpstream::detail {

/// Reads times in a format such as `%m/%Y`, with `strptime`. That lacks fractions, quarters and ISO
/// weeks, so their digits are taken out of the text first.
class TimePattern {
 public:
  explicit TimePattern(std::string_view format) : written_{format} {
    for (Scanner in{format};;) {
      format_ += in.take_while([](char c) { return c != '%'; });
      if (!in.accept("%")) break;
      in.accept("-");  // As in %-d. Reading takes either form.
      if (const char extra = in.take("fqV"); extra != 0) {
        directives_.push_back({.conversion = extra, .ahead = format_});
        continue;
      }
      const char conversion = in.take("YyGmbBdejaAuwHIpMSzsFDTR%");
      if (conversion == 0) {
        fail({"the time format ", quote(format), " cannot be used at ",
              quote(join({"%", in.rest()})),
              "; it may have %Y %y %G %q %m %b %B %V %j %d %a %A %u %H %I %p %M %S %f %z and %s"});
      }
      format_ += {'%', conversion == 'G' ? 'Y' : conversion};
      zoned_ |= conversion == 'z' || conversion == 's';
    }
    if (!format_.contains('%')) {
      fail({"the time format ", quote(format), " reads nothing; write one such as %m/%Y"});
    }
    width_ = fixed_width();
  }

  [[nodiscard]] const std::string& written() const { return written_; }

  /// In other formats a number's decimals are ambiguous: 2023.1 may have been 2023.10.
  [[nodiscard]] bool takes_decimals() const { return written_ == "%s"; }

  [[nodiscard]] std::optional<Instant> read(std::string_view given) const {
    std::string text{given};
    if (width_ > 0 && std::ranges::all_of(text, is_digit)) {
      // Stored as a number, 01022024 loses its leading zero. Any other length is ambiguous.
      if (text.size() + 1 == width_ && !format_.starts_with("%Y")) text.insert(0, "0");
      if (text.size() != width_) return std::nullopt;
    }
    Extras extra;
    if (const std::size_t point = text.find('.'); takes_decimals() && point != std::string::npos) {
      Scanner in{given.substr(point + 1)};
      extra.fraction = scan_fraction(in);
      if (!in.done()) return std::nullopt;
      text.erase(point);
    }
    for (const Directive& directive : directives_) {
      if (!take(directive, text, extra)) return std::nullopt;
    }
    std::tm time{};
    time.tm_mday = 1;
    if (strptime(text.c_str(), format_.c_str(), &time) != text.data() + text.size())
      return std::nullopt;
    const auto days = days_of(time, extra);
    if (!days) return std::nullopt;
    const std::int64_t seconds =
        (3600 * time.tm_hour) + (60 * time.tm_min) + time.tm_sec - time.tm_gmtoff;
    return Instant{.days = *days,
                   .nanoseconds = (seconds * nanoseconds_per_second) + extra.fraction,
                   .zoned = zoned_,
                   .offset = static_cast<std::int16_t>(has("%z") ? time.tm_gmtoff / 60 : 0)};
  }

 private:
  /// A conversion that `strptime` lacks, and the part of `format_` that precedes it.
  struct Directive {
    char conversion;
    std::string ahead;
  };

  struct Extras {
    std::int64_t fraction = 0;
    int quarter = 0;
    int week = 0;
  };

  [[nodiscard]] bool has(std::string_view part) const { return format_.contains(part); }

  /// The length of every matching text if the format has only digits, and otherwise 0.
  [[nodiscard]] std::size_t fixed_width() const {
    if (has("%s") || written_.contains("%f")) return 0;
    std::size_t width = 0;
    for (const Directive& directive : directives_) width += directive.conversion == 'q' ? 1 : 2;
    const std::tm sample{};
    std::array<char, 64> text{};
    const std::size_t size = std::strftime(text.data(), text.size(), format_.c_str(), &sample);
    return std::all_of(text.begin(), text.begin() + size, is_digit) ? width + size : 0;
  }

  /// Also validates the date, since `strptime` accepts 30 February.
  [[nodiscard]] std::optional<std::int64_t> days_of(const std::tm& time,
                                                    const Extras& extra) const {
    using std::chrono::sys_days;
    if (std::abs(time.tm_year) > 30'000) return std::nullopt;
    const int year = time.tm_year + 1900;
    if (extra.week > 0) {  // ISO week 1 contains 4 January.
      const sys_days fourth = make_date(year, 1, 4);
      const auto monday = fourth - (std::chrono::weekday{fourth} - std::chrono::Monday) +
                          std::chrono::weeks{extra.week - 1};
      if (monday > sys_days{make_date(year, 12, 28)}) return std::nullopt;
      const bool has_day = has("%u") || has("%w") || has("%a") || has("%A");
      return monday.time_since_epoch().count() + (has_day ? (time.tm_wday + 6) % 7 : 0);
    }
    if (has("%j")) {
      const sys_days day = sys_days{make_date(year, 1, 1)} + std::chrono::days{time.tm_yday};
      if (day > sys_days{make_date(year, 12, 31)}) return std::nullopt;
      return day.time_since_epoch().count();
    }
    const auto date = make_date(year, extra.quarter > 0 ? (3 * extra.quarter) - 2 : time.tm_mon + 1,
                                time.tm_mday);
    if (!date.ok()) return std::nullopt;
    return sys_days{date}.time_since_epoch().count();
  }

  static bool take(const Directive& directive, std::string& text, Extras& extra) {
    std::tm ignored{};
    const char* const start = strptime(text.c_str(), directive.ahead.c_str(), &ignored);
    if (start == nullptr) return false;
    const std::size_t at = to_size(start - text.data());
    Scanner in{std::string_view{text}.substr(at)};
    if (directive.conversion == 'f') extra.fraction = scan_fraction(in);
    if (directive.conversion == 'q') in.require((extra.quarter = in.digits(1, 1, 4)) > 0);
    if (directive.conversion == 'V') in.require((extra.week = in.digits(1, 2, 53)) > 0);
    const std::size_t rest = in.take_while([](char) { return true; }).size();
    text.erase(at, text.size() - at - rest);
    return in.done();
  }

  std::string written_;
  std::string format_;  // For `strptime`.
  std::vector<Directive> directives_;
  bool zoned_ = false;
  std::size_t width_ = 0;
};

}  // namespace ddpstream::detail
