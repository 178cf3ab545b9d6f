#pragma once

#include <cmath>
#include <concepts>
#include <functional>
#include <tuple>
#include <type_traits>
#include <utility>

#include "ddpstream/core/detail/base/by_value.hpp"
#include "ddpstream/core/detail/base/hash.hpp"
#include "ddpstream/core/error.hpp"

// How GroupBy gets keys and times from the rows of a range.
namespace ddpstream::detail {

/// Stands for the time of a GroupBy without `order_by`.
struct NoTime {};

/// Several projections as one, whose result is a tuple.
template <class... Parts>
struct Composite {
  std::tuple<Parts...> parts;

  auto operator()(const auto& row) const {
    return std::apply(
        [&](const auto&... part) { return std::tuple{durable(std::invoke(part, row))...}; }, parts);
  }
};

/// Refuses NaN, which is equal to nothing and would break every ordering.
template <class Value>
void require_comparable(const Value& value, const char* what) {
  if constexpr (std::floating_point<Value>) {
    if (std::isnan(value))
      fail({"a row's ", what, " is NaN; filter such rows out ahead of GroupBy"});
  } else if constexpr (TupleLike<Value>) {
    std::apply([&](const auto&... part) { (require_comparable(part, what), ...); }, value);
  }
}

template <class Key, class Time>
struct Fields {
  static constexpr bool timed = !std::same_as<Time, NoTime>;

  Key key_of;
  Time time_of;

  [[nodiscard]] auto key(const auto& row) const { return durable(std::invoke(key_of, row)); }

  [[nodiscard]] auto time(const auto& row) const {
    static_assert(timed, "ddpstream: these rows have no time. Add .order_by(time) to GroupBy.");
    if constexpr (timed) return std::invoke(time_of, row);
  }

  [[nodiscard]] bool is_earlier(const auto& row, const auto& other) const {
    return is_before(std::invoke(time_of, row), std::invoke(time_of, other));
  }
};

}  // namespace ddpstream::detail
