#pragma once

#include <compare>
#include <concepts>
#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "ddpstream/core/detail/base/hash.hpp"

namespace ddpstream {

/// The key of a group in a table: an integer or a text for each key column, exactly as stored.
class Key {
 public:
  /// `std::uint64_t` is only for values beyond `std::int64_t`, so equal numbers are equal parts.
  using Part = std::variant<std::int64_t, std::uint64_t, std::string>;

  /// The empty key, which a table without key columns has.
  Key() = default;

  // NOLINTBEGIN(google-explicit-constructor): so that `window.key() == 7` works
  Key(std::string text) : parts_{std::move(text)} {}
  Key(const char* text) : Key{std::string{text}} {}
  Key(std::integral auto number)
      : parts_{std::in_range<std::int64_t>(number) ? Part{static_cast<std::int64_t>(number)}
                                                   : Part{static_cast<std::uint64_t>(number)}} {}
  // NOLINTEND(google-explicit-constructor)

  /// The composite key with the parts of both.
  Key(Key first, const Key& second) : parts_{std::move(first.parts_)} {
    parts_.append_range(second.parts_);
  }

  [[nodiscard]] const std::vector<Part>& parts() const { return parts_; }

  /// The parts as text, joined by `/`.
  [[nodiscard]] std::string to_string() const {
    std::string text;
    for (const Part& part : parts_) {
      if (&part != parts_.data()) text += '/';
      text += std::visit([](const auto& value) { return to_text(value); }, part);
    }
    return text;
  }

  /// Equals the hash of the same number, string or tuple in a range, so splits agree between them.
  [[nodiscard]] std::uint64_t stable_hash() const {
    const auto hash = [](const auto& value) { return detail::hash_key(value); };
    if (parts_.size() == 1) return std::visit(hash, parts_.front());
    std::uint64_t state = 0;
    for (const Part& part : parts_) state = detail::hash_step(state, std::visit(hash, part));
    return state;
  }

  friend auto operator<=>(const Key&, const Key&) = default;

 private:
  static std::string to_text(const std::string& text) { return text; }
  static std::string to_text(std::integral auto number) { return std::to_string(number); }

  std::vector<Part> parts_;
};

}  // namespace ddpstream
