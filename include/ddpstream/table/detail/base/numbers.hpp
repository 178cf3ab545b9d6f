#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include "ddpstream/core/detail/base/parse.hpp"
#include "ddpstream/table/detail/base/scanner.hpp"

// Parses numbers in the formats that programs and spreadsheets write.
namespace ddpstream::detail {

/// Whether a cell of a number or time column is one of the usual spellings of null.
inline bool is_null_text(std::string_view text) {
  constexpr std::array<std::string_view, 10> words{"",     "na",   "n/a",  "#n/a", "nan",
                                                   "null", "none", "<na>", "nat",  "\\n"};
  return std::ranges::any_of(words, [&](auto word) { return same_but_for_case(word, text); });
}

/// A number with a decimal point, or true or false. Integers of 64 bits stay exact.
inline std::optional<long double> parse_plain_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  const auto real = parse_number<double>(text);
  if (real && std::abs(*real) < 0x1p53) return *real;
  if (const auto integer = parse_number<std::int64_t>(text))
    return static_cast<long double>(*integer);
  if (const auto integer = parse_number<std::uint64_t>(text))
    return static_cast<long double>(*integer);
  if (real) return *real;
  if (same_but_for_case(text, "true")) return 1;
  if (same_but_for_case(text, "false")) return 0;
  return std::nullopt;
}

/// True or false, as programs and databases write them.
inline std::optional<bool> parse_boolean(std::string_view text) {
  constexpr std::array<std::string_view, 10> words{"false", "true", "f", "t",   "no",
                                                   "yes",   "n",    "y", "off", "on"};
  const auto* word =
      std::ranges::find_if(words, [&](auto known) { return same_but_for_case(known, text); });
  return word == words.end() ? std::nullopt : std::optional{(word - words.begin()) % 2 == 1};
}

/// Rewrites `-1.234,5`, where `mark` is the comma, as `-1234.5`. The thousands separator may be the
/// other of point and comma, a space or an apostrophe. Returns nullopt if one is misplaced.
inline std::optional<std::string> with_decimal_point(std::string_view text, char mark) {
  const std::array<char, 3> separators{mark == '.' ? ',' : '.', ' ', '\''};
  Scanner in{text};
  const auto between_thousands = [&] {
    return in.accept({separators.data(), separators.size()}) || in.accept_word("\xC2\xA0") ||
           in.accept_word("\xE2\x80\xAF");  // No-break spaces
  };
  std::string plain = in.accept("-") || in.accept_word("\xE2\x88\x92") ? "-" : "";
  if (plain.empty()) in.accept("+");
  const std::string_view leading = in.take_while(is_digit);
  plain += leading;
  while (between_thousands()) {
    const std::string_view three = in.take_while(is_digit);
    if (three.size() != 3 || leading.empty() || leading.size() > 3 || leading.starts_with('0')) {
      return std::nullopt;
    }
    plain += three;
  }
  if (in.accept({&mark, 1})) plain += '.';
  if (in.rest().find_first_of(".,") != std::string_view::npos) return std::nullopt;
  return plain += in.rest();
}

/// A number whose decimal mark is `mark`.
inline std::optional<long double> parse_localized_number(std::string_view text, char mark) {
  if (mark == '.' || !text.contains('.')) {
    if (const auto number = parse_plain_number(text)) return number;
  }
  const auto plain = with_decimal_point(text, mark);
  return plain ? parse_plain_number(*plain) : std::nullopt;
}

/// The decimal mark that a number implies, as `1,5` does, or 0 if it is ambiguous, as `1,500` is.
inline char implied_decimal_mark(std::string_view text) {
  if (text.find_first_of(".,") == std::string_view::npos) return 0;
  const bool point = parse_localized_number(text, '.').has_value();
  if (point == parse_localized_number(text, ',').has_value()) return 0;
  return point ? '.' : ',';
}

/// Normalises a key by removing what an export may change: padding, a final full stop,
/// and leading or trailing zeros.
inline std::string bare_key(std::string_view key) {
  for (key = trimmed(key); key.ends_with('.');) key = trimmed(key.substr(0, key.size() - 1));
  Scanner in{key};
  const bool negative = in.take("+-") == '-';
  std::string_view whole = in.take_while(is_digit);
  std::string_view fraction = in.accept(".") ? in.take_while(is_digit) : "";
  if (whole.empty() || !in.done()) return std::string{key};
  while (whole.size() > 1 && whole.starts_with('0')) whole.remove_prefix(1);
  while (fraction.ends_with('0')) fraction.remove_suffix(1);
  return std::string{negative ? "-" : ""}
      .append(whole)
      .append(fraction.empty() ? "" : ".")
      .append(fraction);
}

}  // namespace ddpstream::detail
