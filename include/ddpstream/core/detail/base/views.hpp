#pragma once

#include <array>
#include <optional>
#include <ranges>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

// Guessing from their types whether one sample points into another.
namespace ddpstream::detail {

/// Whether it is a view such as `std::string_view` or `std::span`, or holds one in a standard type.
template <class T>
inline constexpr bool has_views =
    std::ranges::borrowed_range<T> && std::ranges::contiguous_range<T>;

template <class T>
inline constexpr bool has_views<std::vector<T>> = has_views<T>;

template <class... Parts>
inline constexpr bool has_views<std::tuple<Parts...>> = (has_views<Parts> || ...);

template <class A, class B>
inline constexpr bool has_views<std::pair<A, B>> = has_views<A> || has_views<B>;

template <class T>
inline constexpr bool has_views<std::optional<T>> = has_views<T>;

template <class T, std::size_t N>
inline constexpr bool has_views<std::array<T, N>> = has_views<T>;

/// Whether a view could be of memory that goes with it.
template <class T>
inline constexpr bool owns_memory = !std::is_scalar_v<T> && !std::ranges::view<T> && !has_views<T>;

template <class... Parts>
inline constexpr bool owns_memory<std::tuple<Parts...>> = (owns_memory<Parts> || ...);

template <class A, class B>
inline constexpr bool owns_memory<std::pair<A, B>> = owns_memory<A> || owns_memory<B>;

}  // namespace ddpstream::detail
