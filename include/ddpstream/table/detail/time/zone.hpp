#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <utility>

#include "ddpstream/table/time.hpp"

namespace ddpstream::detail {

/// The time zone of a table's times, in which a day may have 23 or 25 hours.
class Zone {
 public:
  /// Maps seconds since 1970 to the zone's UTC offset at that time, in seconds.
  using Offsets = std::function<std::int64_t(std::int64_t)>;

  Zone() = default;
  explicit Zone(Offsets offsets) : offsets_{std::move(offsets)} {}

  /// Whether `later` is more than `span` after `earlier`. A calendar span must be exceeded both in
  /// UTC and in the zone, since the rows may have been sampled by either clock.
  [[nodiscard]] bool exceeds(const Time& earlier, const Time& later, const TimeSpan& span) const {
    if (!is_calendar(span.unit_)) return span < later - earlier;
    const auto [first, second] = std::pair{earlier.nanoseconds(), later.nanoseconds()};
    if (!first || !second) return span < later - earlier;  // This throws, with the reason.
    const long double from = *first;
    const long double to = *second;
    const TimeFormat& format = earlier.format();
    const bool far = std::abs(from) + span.value_ > 1e7L * nanoseconds_per_day;
    if (span.step_ == TimeSpan::Step::exact || format.counting.is_elapsed() || far) {
      return to - from > span.value_;
    }
    const auto fits = [&](std::int64_t ahead_then, std::int64_t ahead_now) {
      return to + (1e9L * ahead_now) <= after(from + (1e9L * ahead_then), span);
    };
    if (fits(0, 0)) return false;

    if (offsets_) return !fits(offsets_(seconds(from)), offsets_(seconds(to)));
    // Text has offsets but no zone. Offsets up to an hour apart count as winter and summer time.
    const auto [winter, summer] = std::pair{60 * format.least_offset, 60 * format.most_offset};
    return summer - winter > 3600 ||
           !(fits(summer, winter) || fits(summer, summer) || fits(winter, winter));
  }

  /// The UTC offset in seconds.
  [[nodiscard]] std::int64_t offset_at(std::int64_t seconds) const {
    return offsets_ ? offsets_(seconds) : 0;
  }

  [[nodiscard]] bool is_named() const { return offsets_ != nullptr; }

  /// The seconds that the wall clock is ahead of UTC, when it shows these seconds since 1970.
  [[nodiscard]] std::int64_t offset_of_clock(std::int64_t shown) const {
    return offset_at(shown - offset_at(shown));
  }

  /// Adds `count` spans to `time` by the zone's wall clock. Times are in nanoseconds.
  [[nodiscard]] long double later(long double time, TimeSpan span, Index count) const {
    span.value_ *= count;
    if (span.step_ == TimeSpan::Step::exact) return time + span.value_;
    const long double ahead = 1e9L * offset_at(seconds(time));
    const long double local = after(time + ahead, span);
    return local - (1e9L * offset_at(seconds(local - ahead)));
  }

 private:
  static std::int64_t seconds(long double time) {
    return static_cast<std::int64_t>(std::floor(time / 1e9L));
  }
  static long double after(long double time, const TimeSpan& span) {
    if (span.step_ == TimeSpan::Step::days) return time + span.value_;
    const auto day = static_cast<std::int64_t>(std::floor(time / nanoseconds_per_day));
    const std::int64_t days =
        add_months(day, std::llround(span.value_ / TimeSpan::mean_month)) - day;
    return time + (static_cast<long double>(days) * nanoseconds_per_day);
  }

  Offsets offsets_;
};

}  // namespace ddpstream::detail
