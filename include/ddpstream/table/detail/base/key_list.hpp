#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ddpstream/core/detail/base/mappable.hpp"
#include "ddpstream/core/index.hpp"
#include "ddpstream/table/key.hpp"

// Keys encoded as bytes, which are equal when the keys are. Each part is a tag and 8 bytes: `i` or
// `u` and the integer, or `t` and the length of the text that follows.
namespace ddpstream::detail {

inline constexpr std::size_t key_part_size = 1 + sizeof(std::uint64_t);

inline void append_key_part(std::string& key, char kind, std::uint64_t word) {
  key += kind;
  key.append(reinterpret_cast<const char*>(&word), sizeof word);  // NOLINT(*-reinterpret-cast)
}

inline void append_key_part(std::string& key, std::string_view text) {
  append_key_part(key, 't', text.size());
  key += text;
}

inline std::uint64_t word_of_key_part(std::string_view key) {
  std::uint64_t word = 0;
  std::memcpy(&word, &key[1], sizeof word);
  return word;
}

inline Key take_key_part(std::string_view& rest) {
  const char kind = rest.front();
  const std::uint64_t word = word_of_key_part(rest);
  rest.remove_prefix(key_part_size);
  if (kind == 'i') return static_cast<std::int64_t>(word);
  if (kind == 'u') return word;
  std::string text{rest.substr(0, word)};
  rest.remove_prefix(text.size());
  return text;
}

inline Key decode_key(std::string_view bytes) {
  Key key = bytes.empty() ? Key{} : take_key_part(bytes);
  while (!bytes.empty()) key = Key{std::move(key), take_key_part(bytes)};
  return key;
}

/// Many keys in one string. A `Key` takes five times the memory.
struct KeyList {
  Mappable<char> bytes;
  Mappable<std::uint64_t> starts = std::vector<std::uint64_t>{0};

  [[nodiscard]] std::size_t size() const { return starts.size() - 1; }

  [[nodiscard]] std::string_view operator[](std::size_t i) const {
    return {bytes.data() + starts[i], starts[i + 1] - starts[i]};
  }

  void push_back(std::string_view key) {
    bytes.own().append_range(key);
    starts.own().push_back(bytes.size());
  }

  [[nodiscard]] Key decoded(std::size_t i) const { return decode_key((*this)[i]); }
};

/// A key in either of the forms that a tile has.
inline Key key_of(std::int64_t key) { return key; }
inline Key key_of(std::string_view bytes) { return decode_key(bytes); }

}  // namespace ddpstream::detail
