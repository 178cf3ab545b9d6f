#pragma once

#include <array>
#include <charconv>
#include <cmath>
#include <span>
#include <string>
#include <string_view>
#include <utility>

/// One line of CSV.
class CsvLine {
 public:
  /// What the program itself has made: a time, a count or a column's name.
  void plain(std::string_view field) {
    if (std::exchange(begun_, true)) line_ += ',';
    line_ += field;
  }

  /// A user's text, so that a spreadsheet takes it for no formula and a reader does not trim it.
  void text(std::string field) {
    const bool is_formula = field.find_first_of("=+-@\t\r") == 0 && !is_number(field);
    if (is_formula) field.insert(0, "'");
    if (field.find_first_of(",\"\r\n") == std::string::npos && !is_padded(field))
      return plain(field);
    plain("\"");
    for (const char c : field) line_.append(c == '"' ? 2 : 1, c);
    line_ += '"';
  }

  /// With nine digits, which read back as the same float32 even by way of a double.
  void numbers(std::span<const float> values) {
    for (const float value : values) {
      std::array<char, 32> digits{};
      char* const first = digits.data();
      plain(
          {first,
           std::to_chars(first, first + digits.size(), value, std::chars_format::general, 9).ptr});
    }
  }

  [[nodiscard]] std::string ended() const { return line_ + '\n'; }

 private:
  static bool is_number(std::string_view field) {
    const char* const first =
        field.data() + (field.starts_with('+') && !field.starts_with("+-") ? 1 : 0);
    const char* const last = field.data() + field.size();
    double number = 0;
    const auto [end, error] = std::from_chars(first, last, number);
    return error == std::errc{} && end == last && std::isfinite(number);
  }

  static bool is_padded(std::string_view field) {
    const auto pads = [&](std::string_view space) {
      return field.starts_with(space) || field.ends_with(space);
    };
    return pads(" ") || pads("\t") || pads("\xC2\xA0");
  }

  std::string line_;
  bool begun_ = false;
};
