#pragma once

#include <concepts>
#include <limits>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "ddpstream/core/index.hpp"

namespace ddpstream {

/// What the library throws. The message names the thing, its value and the way out.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace detail {

/// A piece of a message: text or a whole number.
class Piece {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Piece(std::string_view text) : text_{text} {}
  Piece(const std::string& text) : text_{text} {}
  Piece(const char* text) : text_{text} {}
  Piece(std::integral auto number) : number_{static_cast<Index>(number)}, is_number_{true} {}
  // NOLINTEND(google-explicit-constructor)

  void append_to(std::string& out) const {
    if (is_number_) {
      out += std::to_string(number_);
    } else {
      out += text_;
    }
  }

 private:
  std::string_view text_;
  Index number_ = 0;
  bool is_number_ = false;
};

inline std::string join(std::initializer_list<Piece> pieces) {
  std::string out;
  for (const Piece& piece : pieces) piece.append_to(out);
  return out;
}

/// Texts or whole numbers, with `separator` between them.
std::string listed(const auto& items, std::string_view separator = ", ") {
  std::string text;
  for (const auto& item : items) text += join({text.empty() ? "" : separator, item});
  return text;
}

/// A value from a file, in quotes and short enough for a message.
inline std::string quote(std::string_view text) {
  constexpr std::size_t most = 60;
  std::string shown = "\"";
  for (const char c : text.substr(0, most)) shown += static_cast<unsigned char>(c) < ' ' ? '?' : c;
  return shown + (text.size() > most ? "...\"" : "\"");
}

/// "1 file is" or "2 files are".
inline std::string counted(std::integral auto count, std::string_view one,
                           std::string_view several) {
  return std::to_string(count).append(" ").append(count == 1 ? one : several);
}

[[noreturn]] inline void fail(std::initializer_list<Piece> pieces) { throw Error{join(pieces)}; }

/// The largest size that a stage accepts. It leaves room to multiply by a world size.
inline constexpr Index max_size = Index{1} << 40;

/// Returns a user's `value` as an Index, or says that `what` is out of range.
inline Index at_least(Index least, const char* what, std::integral auto value) {
  const auto index = static_cast<Index>(value);  // A size_t that was -1 reads as -1 again.
  if (index < least) fail({what, " must be at least ", least, ", not ", index});
  if (index > max_size) fail({what, " must be at most ", max_size, ", not ", index});
  return index;
}

}  // namespace detail
}  // namespace ddpstream
