#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "ddpstream/table/detail/schema/cells.hpp"
#include "ddpstream/table/detail/spec/table_spec.hpp"

namespace ddpstream::detail {

/// One comparison of a filter, ready to test values. As in SQL, a null never matches.
class Condition {
 public:
  Condition(const Comparison& comparison, const TableSpec& spec)
      : text_{comparison}, number_{parse_plain_number(comparison.value)} {
    if (spec.time_pattern && same_but_for_case(spec.time, column())) {
      pattern_ = &*spec.time_pattern;
      time_ = read_time(std::string_view{text_.value}, {}, pattern_, {});
    }
    if (!time_ && !number_) time_ = Time::try_parse(text_.value, spec.options.date_order);
    if (number_ && std::isnan(*number_)) number_.reset();
    const bool identifier = TableSpec::has(spec.keys, text_.column) && !text_.op.orders();
    as_text_ = identifier || (!time_ && (!number_ || text_.quoted));
    span_ = Time::try_parse_span(text_.value);
    if (!text_.quoted && same_but_for_case(text_.value, "null")) {
      fail(
          {"the filter cannot compare with null; use the null policy skip, or quote it as a text"});
    }
  }

  [[nodiscard]] const std::string& column() const { return text_.column; }

  /// Tests a cell of a column of this `type`. `order` applies to dates in text.
  [[nodiscard]] bool holds(const Cell& cell, const ColumnType& type, DateOrder order) const {
    if (std::holds_alternative<std::monostate>(cell)) return false;
    if (const auto* time = std::get_if<Time>(&cell)) return test(*time);
    if (pattern_ != nullptr && type.counting == Counting{}) {
      if (const auto time = read_time(cell, type, pattern_, order)) return test(*time);
    }
    if (const auto* text = std::get_if<std::string_view>(&cell)) return test(*text, order);
    if (const auto* real = std::get_if<float>(&cell); real != nullptr && number_)
      return test(*real);
    if (const auto* real = std::get_if<double>(&cell); real != nullptr && number_)
      return test(*real);
    const long double number = number_in(cell).value_or(0);
    if (number_) return test(number);
    const auto time = time_ || span_ ? read_time(cell, type, nullptr, order) : std::nullopt;
    if (!time || !time->nanoseconds()) refuse("numbers", "a number");
    return test(*time);
  }

 private:
  /// In the column's own precision, so that 0.1 is equal to a float32 that was written as 0.1.
  template <std::floating_point Number>
  [[nodiscard]] bool test(Number value) const {
    return text_.op.holds(value <=> static_cast<Number>(number_.value_or(0)));
  }

  [[nodiscard]] bool test(const Time& value) const {
    std::optional<Time> other = time_ ? time_ : span_;
    if (!other && number_) other = Time{static_cast<double>(*number_)}.as_date();
    const bool elapsed = value.format().counting.is_elapsed();
    if (other && other->format().counting.is_elapsed() == elapsed)
      return text_.op.holds(value <=> *other);
    if (elapsed) refuse("durations", "a span such as 90m");
    refuse("dates", "a date such as 2024-03-01");
  }

  /// Text is parsed as the literal's type, so `cluster_id=9/` comes before `cluster_id=10/`.
  [[nodiscard]] bool test(std::string_view value, DateOrder order) const {
    if (as_text_ && !(span_ && parse_duration(value))) return text_.op.holds(value <=> text_.value);
    if (time_ || span_) {
      const auto time = pattern_ == nullptr ? Time::try_parse(value, order) : std::nullopt;
      if (time && time->nanoseconds()) return test(*time);
    } else if (const auto number = parse_plain_number(value)) {
      return test(*number);
    } else if (const auto truth = parse_boolean(value); truth && parse_boolean(text_.value)) {
      return test(*truth ? 1.0 : 0.0);
    }
    if (is_null_text(value)) return false;
    const bool is_date = pattern_ != nullptr || parse_instant(value, DateOrder::day_first);
    if (!text_.op.orders() && !is_date) return text_.op.less;
    fail({"the filter cannot compare ", quote(value), " in column \"", column(), "\" with ",
          text_.value,
          time_ ? ": it " + time_parse_error(value, pattern_, order)
                : "; quote that to compare texts"});
  }

  [[noreturn]] void refuse(const char* held, const char* wanted) const {
    fail({"the filter compares column \"", column(), "\", which holds ", held, ", with ",
          quote(text_.value), "; give ", wanted});
  }

  Comparison text_;
  const TimePattern* pattern_ = nullptr;

  // The literal's possible interpretations.
  std::optional<long double> number_;
  std::optional<Time> time_;
  std::optional<Time> span_;
  bool as_text_ = false;
};

}  // namespace ddpstream::detail
