#pragma once

#include <string>
#include <string_view>

// Letter case, which means ASCII's whatever the locale.
namespace ddpstream::detail {

constexpr char lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

inline std::string lowered(std::string_view text) {
  std::string out{text};
  for (char& c : out) c = lower(c);
  return out;
}

}  // namespace ddpstream::detail
