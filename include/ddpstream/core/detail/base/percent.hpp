#pragma once

#include <charconv>
#include <string>
#include <string_view>

// Any bytes as printable ASCII, in the way of a URL.
namespace ddpstream::detail {

/// `reserved` are printable characters to encode too.
inline std::string percent_encoded(std::string_view bytes, std::string_view reserved = "") {
  constexpr std::string_view hex = "0123456789ABCDEF";
  std::string text;
  for (const char c : bytes) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < ' ' || byte > '~' || c == '%' || reserved.contains(c)) {
      text += {'%', hex[byte / 16], hex[byte % 16]};
    } else {
      text += c;
    }
  }
  return text;
}

/// `%3A` is a colon. A percent sign without two hexadecimal digits stands for itself.
inline std::string percent_decoded(std::string_view text) {
  std::string decoded;
  while (!text.empty()) {
    unsigned char byte = 0;
    const char* const first = text.data();
    const bool escaped = text.size() >= 3 && text.front() == '%' &&
                         std::from_chars(first + 1, first + 3, byte, 16).ptr == first + 3;
    decoded += escaped ? static_cast<char>(byte) : text.front();
    text.remove_prefix(escaped ? 3 : 1);
  }
  return decoded;
}

}  // namespace ddpstream::detail
