#pragma once

#include <array>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>

namespace ddpstream::detail {

/// The number that is the whole of `text`, if there is one.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const char* const first = text.data();
  const char* const last = first + text.size();
  const auto [end, error] = std::from_chars(first, last, number);
  if (error != std::errc{} || end != last) return std::nullopt;
  return number;
}

/// The shortest text that reads back as the same number. Whole numbers have no exponent.
inline std::string exact_text(double number) {
  if (number > -1e15 && number < 1e15) {
    const auto whole = static_cast<long long>(number);
    if (static_cast<double>(whole) == number) return std::to_string(whole);
  }
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), number).ptr};
}

}  // namespace ddpstream::detail
