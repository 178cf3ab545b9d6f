#pragma once

#include <array>
#include <charconv>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/hash.hpp"
#include "ddpstream/table/detail/base/key_list.hpp"

namespace ddpstream::detail {

/// Numbers keys in order of first insertion. A key is its encoded bytes, or one signed integer.
///
/// It is an open-addressing hash table, since unsorted files need a lookup for every row.
class KeyTable {
 public:
  static constexpr std::uint32_t absent = std::numeric_limits<std::uint32_t>::max();

  /// A table of categories. Its keys are texts, and an integer stands for its digits.
  static KeyTable of_texts() {
    KeyTable table;
    table.has_texts_ = true;
    return table;
  }

  [[nodiscard]] const KeyList& keys() const& { return keys_; }
  [[nodiscard]] KeyList keys() && { return std::move(keys_); }

  [[nodiscard]] std::uint32_t find(const auto& key) const {
    return slots_[place_of(probe(key))].number;
  }

  std::uint32_t add(const auto& key) { return add(probe(key), key); }

  /// Calls `use(i, find(key_at(i)))` for each `i` below `count`, with the cache misses overlapping.
  void find_each(std::size_t count, const auto& key_at, const auto& use) const {
    probe_each(count, key_at,
               [&](std::size_t i, const Probe& key) { use(i, slots_[place_of(key)].number); });
  }

  void add_each(std::size_t count, const auto& key_at) {
    probe_each(count, key_at, [&](std::size_t i, const Probe& key) { add(key, key_at(i)); });
  }

 private:
  struct Slot {
    std::uint64_t hash = 0;
    std::uint32_t number = absent;
    bool is_integer = false;
  };

  /// An integer needs no bytes: `mix` is a bijection, so equal hashes are equal integers.
  struct Probe {
    std::uint64_t hash;
    std::string_view bytes{};
  };

  static Probe probe(std::int64_t key) { return {.hash = mix(static_cast<std::uint64_t>(key))}; }

  [[nodiscard]] Probe probe(std::string_view key) const {
    if (has_texts_) {
      if (const auto number = integer_spelt(key)) return probe(*number);
    } else if (key.size() == key_part_size && key.front() == 'i') {
      return {.hash = mix(word_of_key_part(key))};
    }
    return {.hash = hash_bytes(key), .bytes = key};
  }

  /// The integer whose usual digits are exactly this text.
  static std::optional<std::int64_t> integer_spelt(std::string_view text) {
    const std::string_view digits = text.substr(text.starts_with('-') ? 1 : 0);
    if (digits.empty() || digits[0] > '9' || (digits[0] <= '0' && text != "0")) return std::nullopt;
    std::int64_t number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    return end == text.data() + text.size() && error == std::errc{} ? std::optional{number}
                                                                    : std::nullopt;
  }

  void probe_each(std::size_t count, const auto& key_at, const auto& use) const {
    std::array<Probe, 32> coming{};
    for (std::size_t i = 0; i < count + coming.size(); ++i) {
      Probe& next = coming[i % coming.size()];
      if (i >= coming.size()) use(i - coming.size(), next);
      if (i >= count) continue;
      next = probe(key_at(i));
      __builtin_prefetch(&slots_[next.hash & (slots_.size() - 1)]);
    }
  }

  std::uint32_t add(const Probe& wanted, const auto& key) {
    Slot& slot = slots_[place_of(wanted)];
    if (slot.number != absent) return slot.number;
    const auto number = static_cast<std::uint32_t>(keys_.size());
    slot = {.hash = wanted.hash, .number = number, .is_integer = wanted.bytes.empty()};
    remember(key);
    if (2 * keys_.size() > slots_.size()) grow();
    return number;
  }

  void remember(std::string_view key) { keys_.push_back(key); }

  void remember(std::int64_t key) {
    if (std::array<char, 24> digits{}; has_texts_)
      return keys_.push_back(
          {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), key).ptr});
    std::string bytes;
    append_key_part(bytes, 'i', static_cast<std::uint64_t>(key));
    keys_.push_back(bytes);
  }

  /// Where the key is, or the free slot where it belongs.
  [[nodiscard]] std::size_t place_of(const Probe& key) const {
    for (std::size_t place = key.hash;; ++place) {
      place &= slots_.size() - 1;
      const Slot& slot = slots_[place];
      if (slot.number == absent) return place;
      if (slot.hash != key.hash || slot.is_integer != key.bytes.empty()) continue;
      if (slot.is_integer || keys_[slot.number] == key.bytes) return place;
    }
  }

  void grow() {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (slot.number == absent) continue;
      std::size_t place = slot.hash;
      while (slots_[place & (slots_.size() - 1)].number != absent) ++place;
      slots_[place & (slots_.size() - 1)] = slot;
    }
  }

  std::vector<Slot> slots_ = std::vector<Slot>(64);
  KeyList keys_;
  bool has_texts_ = false;
};

}  // namespace ddpstream::detail
