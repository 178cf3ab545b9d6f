#pragma once

#include <algorithm>
#include <concepts>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ddpstream/table/detail/schema/cells.hpp"

namespace ddpstream::detail {

/// The user's own spellings of null.
class NullMarks {
 public:
  NullMarks(std::span<const std::string> marks, bool with_numbers) {
    for (const std::string& mark : marks) {
      if (!parse_number<double>(mark)) {
        texts_.push_back(mark);
        if (const auto time = Time::try_parse(mark); time && time->as_date())
          dates_.push_back(*time);
      } else if (with_numbers) {
        numbers_.push_back(parse_plain_number(mark).value_or(0));
      }
    }
  }

  [[nodiscard]] bool has_numbers() const { return !numbers_.empty(); }

  /// Whether any mark could match a non-text value of this kind.
  [[nodiscard]] bool apply_to(ValueKind kind) const {
    return kind == ValueKind::calendar ? !dates_.empty() : has_numbers();
  }

  // Where GCC inlines it, it warns of kinds of cell that the caller never makes.
  [[nodiscard, gnu::noinline]] bool has(const Cell& cell) const {
    return std::visit([this](const auto& value) { return this->is_mark(value); }, cell);
  }

 private:
  static bool is_mark(std::monostate /*null*/) { return false; }
  [[nodiscard]] bool is_mark(const Time& time) const { return std::ranges::contains(dates_, time); }

  /// In the column's own precision, as a filter compares.
  template <std::floating_point Number>
  [[nodiscard]] bool is_mark(Number value) const {
    return std::ranges::any_of(
        numbers_, [&](long double mark) { return static_cast<Number>(mark) == value; });
  }

  [[nodiscard]] bool is_mark(std::string_view text) const {
    const auto number = has_numbers() ? parse_plain_number(text) : std::nullopt;
    return number ? is_mark(*number) : std::ranges::contains(texts_, trimmed(text));
  }

  std::vector<std::string> texts_;
  std::vector<long double> numbers_;
  std::vector<Time> dates_;
};

}  // namespace ddpstream::detail
