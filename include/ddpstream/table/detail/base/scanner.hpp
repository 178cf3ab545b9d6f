#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <string>
#include <string_view>

#include "ddpstream/core/detail/base/ascii.hpp"
#include "ddpstream/core/error.hpp"

// Helpers that the small parsers share. Letter case is ASCII's, whatever the locale.
namespace ddpstream::detail {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_letter(char c) { return lower(c) >= 'a' && lower(c) <= 'z'; }

constexpr bool same_but_for_case(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, {}, lower, lower);
}

/// Without the spaces, tabs and no-break spaces at either end.
constexpr std::string_view trimmed(std::string_view text) {
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : {" ", "\t", "\xC2\xA0"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

/// Scans text from left to right. After any failed `require` or `expect`, `done` returns false.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_{text} {}

  [[nodiscard]] std::string_view rest() const { return rest_; }
  [[nodiscard]] bool done() const { return good_ && rest_.empty(); }
  [[nodiscard]] bool at_digit() const { return !rest_.empty() && is_digit(rest_.front()); }

  void require(bool condition) { good_ = good_ && condition; }

  /// Takes the next character and returns it if it is one of `characters`, and else returns 0.
  char take(std::string_view characters) {
    if (rest_.empty() || !characters.contains(rest_.front())) return 0;
    const char taken = rest_.front();
    rest_.remove_prefix(1);
    return taken;
  }

  bool accept(std::string_view characters) { return take(characters) != 0; }
  void expect(std::string_view characters) { require(accept(characters)); }

  /// Takes `word` if it comes next, in any letter case.
  bool accept_word(std::string_view word) {
    if (!same_but_for_case(rest_.substr(0, word.size()), word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  std::string_view take_while(const auto& fits) {
    std::size_t size = 0;
    while (size < rest_.size() && fits(rest_[size])) ++size;
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  /// Returns whether it skipped any whitespace.
  bool skip_spaces() {
    return !take_while([](char c) { return c == ' ' || c == '\t' || c == '\n'; }).empty();
  }

  /// Takes a number of `fewest` to `most` digits that is no more than `limit`.
  int digits(int fewest, int most, int limit) {
    int number = 0;
    int count = 0;
    for (; count < most && at_digit(); ++count, rest_.remove_prefix(1)) {
      number = (number * 10) + (rest_.front() - '0');
    }
    require(count >= fewest && number <= limit);
    return number;
  }

 private:
  std::string_view rest_;
  bool good_ = true;
};

}  // namespace ddpstream::detail
