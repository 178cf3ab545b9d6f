#pragma once

#include <algorithm>
#include <concepts>
#include <string>
#include <string_view>

#include "ddpstream/core/detail/base/ascii.hpp"
#include "ddpstream/core/detail/base/parse.hpp"
#include "ddpstream/core/error.hpp"

namespace ddpstream {

/// An amount of memory: a number of bytes, or a text such as "256M" or "1.5GiB". K, M, G and T are
/// powers of 1,024.
class Bytes {
 public:
  // NOLINTBEGIN(google-explicit-constructor): so that `.memory = "256M"` works
  Bytes(std::integral auto count) : count_{static_cast<Index>(count)} {
    if (count_ < 1) detail::fail({"an amount of memory must be at least 1 byte, not ", count_});
  }
  Bytes(const char* text) : Bytes{parse(text)} {}
  // NOLINTEND(google-explicit-constructor)

  static Bytes parse(std::string_view text) {
    const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
    double count = detail::parse_number<double>(digits).value_or(0);
    std::string rest = detail::lowered(text.substr(digits.size()));
    rest.erase(0, rest.find_first_not_of(" \t"));
    if (rest.ends_with('b')) rest.pop_back();
    if (const std::size_t unit = units.find(rest[0]); unit != std::string_view::npos) {
      count *= static_cast<double>(Index{1} << (10 * (unit + 1)));
      rest.erase(0, rest[1] == 'i' ? 2 : 1);
    }
    if (rest.empty() && count >= 1 && count < 0x1p60) return {static_cast<Index>(count)};
    detail::fail(
        {detail::quote(text), " is not an amount of memory; write one such as 256M or 1.5G"});
  }

  [[nodiscard]] Index count() const { return count_; }

  /// The size rounded up, in the largest unit that divides it or that it holds at least ten of.
  [[nodiscard]] std::string to_string() const {
    Index count = count_;
    std::size_t unit = 0;
    for (; unit < units.size() && (count >= 10'240 || count % 1024 == 0); ++unit) {
      count = ((count - 1) / 1024) + 1;
    }
    return detail::join({count, unit == 0 ? "" : std::string_view{"KMGT"}.substr(unit - 1, 1)});
  }

 private:
  static constexpr std::string_view units = "kmgt";

  Index count_;
};

}  // namespace ddpstream
