#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <filesystem>
#include <ranges>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "ddpstream/core/detail/base/hash.hpp"
#include "ddpstream/core/index.hpp"

// A hash of whatever can be seen in a value of any type, so that ranks and resumed runs can compare
// their data and batches without the user's help.
namespace ddpstream::detail {

/// Converts to anything, so that trying to initialise a struct with several counts its members.
template <std::size_t>
struct AnyMember {
  template <class T>
  operator T() const;  // NOLINT(google-explicit-constructor)
};

template <class Derived>
struct AnyBase {
  template <class T>
    requires(std::is_base_of_v<T, Derived> && !std::same_as<T, Derived>)
  operator T() const;  // NOLINT(google-explicit-constructor)
};

/// Whether a structured binding of N names fits. Parentheses keep an array from passing as many.
template <class T, std::size_t N>
constexpr bool has_members = []<std::size_t... I>(std::index_sequence<I...>) {
  if constexpr (std::is_aggregate_v<T> && !std::is_union_v<T>) {
    return requires { T(AnyMember<I>{}...); } && requires { T{AnyMember<I>{}...}; } && !requires {
      T{AnyMember<I>{}..., {}};
    } && !requires { T{AnyMember<I>{}..., AnyMember<N>{}}; } && !requires { T{AnyBase<T>{}}; };
  } else {
    return false;
  }
}(std::make_index_sequence<N>{});

/// Returns `use(members...)` for a plain struct of up to six, and `use()` for any other type.
template <class T>
auto with_members(const T& value, const auto& use) {
  if constexpr (has_members<T, 6>) {
    const auto& [a, b, c, d, e, f] = value;
    return use(a, b, c, d, e, f);
  } else if constexpr (has_members<T, 5>) {
    const auto& [a, b, c, d, e] = value;
    return use(a, b, c, d, e);
  } else if constexpr (has_members<T, 4>) {
    const auto& [a, b, c, d] = value;
    return use(a, b, c, d);
  } else if constexpr (has_members<T, 3>) {
    const auto& [a, b, c] = value;
    return use(a, b, c);
  } else if constexpr (has_members<T, 2>) {
    const auto& [a, b] = value;
    return use(a, b);
  } else {
    return use();
  }
}

/// A hash, and whether it covers everything in the value.
struct Digest {
  std::uint64_t hash = 0;
  bool complete = true;

  Digest& operator<<(Digest part) {
    hash = hash_step(hash, part.hash);
    complete = complete && part.complete;
    return *this;
  }
};

/// The layer that has a type may specialise this, with a member `of<Depth>(value)`.
template <class T>
struct DigestRule {};

/// It samples a few hundred elements of a long range. `Depth` ends the recursion for a type that
/// contains itself.
template <int Depth = 5, class T>
Digest digest(const T& value) {
  if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
    return {.hash = hash_key(value)};
  } else if constexpr (std::same_as<T, Digest>) {
    return value;
  } else if constexpr (requires { DigestRule<T>::template of<Depth>(value); }) {
    return DigestRule<T>::template of<Depth>(value);
  } else if constexpr (std::same_as<T, std::filesystem::path>) {
    return digest(value.native());
  } else if constexpr (std::same_as<T, std::string> || std::same_as<T, std::string_view>) {
    return {.hash = hash_bytes(value)};
  } else if constexpr (Depth == 0) {  // NOLINT(bugprone-branch-clone): it must come first
    return {.complete = false};
  } else if constexpr (std::ranges::random_access_range<const T> &&
                       std::ranges::sized_range<const T>) {
    const auto size = static_cast<Index>(std::ranges::size(value));
    Digest all = digest(size);
    for (Index i = 0; i < size; i += 1 + (size / 256))
      all << digest<Depth - 1>(std::ranges::begin(value)[i]);
    return all;
  } else if constexpr (TupleLike<T> && requires { std::get<0>(value); }) {
    Digest all;
    std::apply([&](const auto&... part) { (all << ... << digest<Depth - 1>(part)); }, value);
    return all;
  } else if constexpr (!TupleLike<T> && std::is_class_v<T>) {
    return with_members(value, [](const auto&... all) -> Digest {
      if constexpr (sizeof...(all) > 0) return digest<Depth>(std::tie(all...));
      return {.complete = false};
    });
  } else {
    return {.complete = false};
  }
}

/// The digest of a container without random access.
template <class R>
Digest digest_first(const R& range) {
  Digest all;
  for (int count = 0; const auto& element : range) {
    if constexpr (std::convertible_to<decltype(element), std::filesystem::path>) {
      all << digest(std::filesystem::path{element}.filename());  // The folder may move.
    } else {
      all << digest(element);
    }
    if (++count == 256) break;
  }
  return all;
}

/// A list of files counts without their common folder, which may be mounted elsewhere on each node.
template <class R>
Digest digest_source(const R& range) {
  using T = std::ranges::range_value_t<R>;
  if constexpr (std::same_as<T, std::filesystem::path> || std::same_as<T, std::string>) {
    const auto paths = range | std::views::transform([](const T& path) -> std::string_view {
                         if constexpr (std::same_as<T, std::string>) {
                           return path;
                         } else {
                           return path.native();
                         }
                       });
    std::string_view common = paths.empty() ? std::string_view{} : paths.front();
    for (const std::string_view path : paths) {
      common = {common.begin(), std::ranges::mismatch(common, path).in1};
    }
    Digest all;
    for (const std::string_view path : paths) all << digest(path.substr(common.rfind('/') + 1));
    return all;
  } else {
    return digest(range);
  }
}

inline constexpr Index audited_batches = 16;

/// Whether two ranks are fed the same. Each has the size and the hash of its first batches, in
/// turn. It compares them up to the first that differ in size, after which even equal sources would
/// be out of step. A size of 0 stands for a batch that is absent, or that could not be hashed.
inline bool fed_alike(const std::int64_t* one, const std::int64_t* other) {
  Index samples = 0;
  bool varied = false;
  for (Index at = 0; at < 2 * audited_batches && one[at] > 0 && one[at] == other[at]; at += 2) {
    if (one[at + 1] != other[at + 1]) return false;
    samples += one[at];
    varied = varied || (one[at] == one[0] && one[at + 1] != one[1]);
  }
  return samples >= 16 && (varied || samples == one[0]);  // Fewer can be equal by chance.
}

}  // namespace ddpstream::detail
