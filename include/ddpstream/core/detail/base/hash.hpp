#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <type_traits>

// Orders, splits and shards are built on these functions, so their values never change, and do not
// depend on the platform as those of std::hash do.
namespace ddpstream::detail {

inline constexpr std::uint64_t golden_gamma = 0x9e3779b97f4a7c15;

/// The SplitMix64 finaliser: a bijection in which every input bit affects every output bit.
constexpr std::uint64_t mix(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31U);
}

constexpr std::uint64_t hash_step(std::uint64_t state, std::uint64_t word) {
  return mix((state + golden_gamma) ^ mix(word));
}

/// Hashes integers in order. Unlike a sum, (seed 1, epoch 0) has nothing to do with (0, 1).
constexpr std::uint64_t hash_words(std::integral auto... words) {
  std::uint64_t state = 0;
  ((state = hash_step(state, static_cast<std::uint64_t>(words))), ...);
  return state;
}

constexpr std::uint64_t hash_bytes(std::string_view bytes) {
  std::uint64_t state = hash_words(bytes.size());
  for (; !bytes.empty(); bytes.remove_prefix(bytes.size() < 8 ? bytes.size() : 8)) {
    std::uint64_t word = 0;  // Little-endian on every platform.
    for (std::size_t i = 0; i < 8 && i < bytes.size(); ++i) {
      word |= std::uint64_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
    }
    state = mix(state + word);
  }
  return state;
}

template <class T>
concept TupleLike = requires { sizeof(std::tuple_size<T>); };

/// Hashes a key by its value: 7 is the same key as an `int` and as a `std::uint64_t`.
template <class Key>
std::uint64_t hash_key(const Key& key) {
  if constexpr (std::integral<Key> || std::is_enum_v<Key>) {
    return hash_words(static_cast<std::uint64_t>(key));
  } else if constexpr (std::floating_point<Key>) {
    return hash_words(std::bit_cast<std::uint64_t>(static_cast<double>(key) + 0.0));  // -0 is 0
  } else if constexpr (std::convertible_to<const Key&, std::string_view>) {
    return hash_bytes(key);
  } else if constexpr (TupleLike<Key>) {
    return std::apply([](const auto&... part) { return hash_words(hash_key(part)...); }, key);
  } else if constexpr (requires { key.time_since_epoch().count(); }) {
    return hash_key(key.time_since_epoch().count());
  } else {
    static_assert(
        requires { key.stable_hash(); },
        "ddpstream: this key cannot be hashed. Use a number, an enum, a string or a tuple of "
        "those, or give the type a stable_hash() member.");
    return key.stable_hash();
  }
}

/// Maps 64 random bits to [0, 1).
constexpr double unit_interval(std::uint64_t bits) {
  return static_cast<double>(bits >> 11U) * 0x1.0p-53;
}

}  // namespace ddpstream::detail
