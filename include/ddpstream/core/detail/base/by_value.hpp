#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "ddpstream/core/detail/base/hash.hpp"

// Keys and times are compared by their value, also where C++ would compare their addresses.
namespace ddpstream::detail {

template <class T>
concept CString =
    std::same_as<std::decay_t<T>, char*> || std::same_as<std::decay_t<T>, const char*>;

/// Something that compares as `value` should. It may refer to the text that `value` holds.
template <class T>
decltype(auto) by_value(const T& value) {
  if constexpr (std::is_array_v<T> && CString<T>) {
    return std::string_view{value, std::ranges::find(value, '\0')};  // It may fill the array.
  } else if constexpr (CString<T>) {
    return std::string_view{value == nullptr ? "" : value};
  } else if constexpr (std::is_array_v<T>) {
    return std::to_array(value);
  } else {
    return value;
  }
}

/// Whether `a` comes before `b`. Tuples are compared part by part.
template <class A, class B>
bool is_before(const A& a, const B& b) {
  if constexpr (requires { std::get<0>(a), std::get<0>(b); } && TupleLike<A> && TupleLike<B>) {
    const auto values = [](const auto&... part) {
      return std::tuple<decltype(by_value(part))...>{by_value(part)...};
    };
    return std::apply(values, a) < std::apply(values, b);
  } else if constexpr (std::is_convertible_v<A, std::string_view> !=
                       std::is_convertible_v<B, std::string_view>) {
    return a < b;  // A type of the user's may compare with a C string.
  } else {
    return by_value(a) < by_value(b);
  }
}

/// A key that outlives its row. A projection may give a `string_view` or a `std::tie`.
template <class Key>
auto durable(const Key& key) {
  if constexpr (std::convertible_to<const Key&, std::string_view>) {
    return std::string{by_value(key)};
  } else if constexpr (TupleLike<Key>) {
    return std::apply([](const auto&... part) { return std::make_tuple(durable(part)...); }, key);
  } else {
    return by_value(key);
  }
}

}  // namespace ddpstream::detail
