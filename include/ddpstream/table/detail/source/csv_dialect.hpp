#pragma once

#include <cmath>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include "ddpstream/table/detail/base/numbers.hpp"
#include "ddpstream/table/options.hpp"
#include "ddpstream/table/time.hpp"

namespace ddpstream::detail {

/// The decimal mark and the date order, where they are known.
struct Conventions {
  char mark = 0;
  DateOrder order = DateOrder::unknown;
};

/// How one CSV file formats its numbers and dates: as the options say, or as inferred from its
/// first unambiguous value. A later value that disagrees is an error.
class CsvDialect {
 public:
  CsvDialect(const TableOptions& options, char separator)
      : mark_{options.decimal_mark}, order_{options.date_order}, separator_{separator} {}

  void learn_from_number(std::string_view text) {
    if (mark_ == 0) mark_ = implied_decimal_mark(text);
  }

  void learn_from_time(std::string_view text) {
    if (order_ != DateOrder::unknown || text.empty()) return;
    order_ = implied_date_order(text);
    // 2024-03-01 shows that the order will not be needed.
    if (Scanner{text}.take_while(is_digit).size() == 4) no_order_needed_ = true;
  }

  [[nodiscard]] Conventions inferred() const { return {mark_, order_}; }

  /// Falls back on `others` for whatever this file does not determine.
  void adopt(Conventions others) {
    if (mark_ == 0) mark_ = others.mark;
    if (order_ == DateOrder::unknown) order_ = others.order;
  }

  /// Whether a value is unreadable only because the decimal mark or the date order is unknown.
  [[nodiscard]] bool is_undecided(std::string_view text) const {
    return is_ambiguous(text) || (order_ == DateOrder::unknown && !parse_instant(text, order_) &&
                                  (parse_instant(text, DateOrder::day_first) ||
                                   parse_instant(text, DateOrder::month_first)));
  }

  [[nodiscard]] bool knows_enough(bool has_times) const {
    return mark_ != 0 && (!has_times || order_ != DateOrder::unknown || no_order_needed_);
  }

  /// Returns NaN for a null, and nullopt for text that is not a number.
  [[nodiscard]] std::optional<long double> number(std::string_view text) const {
    if (is_ambiguous(text)) return std::nullopt;
    if (const auto number = parse_localized_number(text, mark_ != 0 ? mark_ : '.')) return number;
    if (is_null_text(text)) return std::numeric_limits<long double>::quiet_NaN();
    return std::nullopt;
  }

  [[nodiscard]] const char* why_not_a_number(std::string_view text) const {
    if (is_ambiguous(text))
      return "may have decimals or thousands; give the decimal mark, point or comma";
    if (implied_decimal_mark(text) != 0)
      return "has a different decimal mark from the other values; fix it";
    return "is not a number; fix it, give it as a null mark, leave the column out, or name the "
           "column as categorical";
  }

  /// Rewrites a number, date or duration in a form that `Time::parse` reads without options.
  [[nodiscard]] std::optional<std::string> canonical(std::string_view text) const {
    if (const auto instant = parse_instant(text, order_)) {
      // Keep the UTC offset, from which the zone's daylight saving time is inferred.
      if (instant->offset != 0 && Time::of(*instant) == Time::try_parse(text))
        return std::string{text};
      const auto time = Time::of(*instant);
      return time.transform(&Time::to_string);
    }
    if (parse_duration(text)) return std::string{text};
    const auto value = number(text);
    if (!value || !std::isfinite(*value)) return std::nullopt;
    return with_decimal_point(text, mark_ != 0 ? mark_ : '.');
  }

  [[nodiscard]] const char* why_not_canonical(std::string_view text) const {
    return is_ambiguous(text) ? why_not_a_number(text) : why_not_a_time(text, order_);
  }

 private:
  /// With an unknown mark, 1.234 is a decimal unless a `;` separator hints at a decimal comma.
  [[nodiscard]] bool is_ambiguous(std::string_view text) const {
    const char* marks = separator_ == ';' ? ".," : ",";
    return mark_ == 0 && text.find_first_of(marks) != std::string_view::npos &&
           parse_localized_number(text, '.') && parse_localized_number(text, ',');
  }

  char mark_;
  DateOrder order_;
  char separator_;
  bool no_order_needed_ = false;
};

}  // namespace ddpstream::detail
