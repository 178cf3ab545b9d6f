#pragma once

#include <concepts>
#include <iterator>
#include <optional>
#include <ranges>
#include <type_traits>

namespace ddpstream::detail {

/// Takes the elements of an input range one by one. The range must outlive it and stay in place.
///
/// It copies them, unless `Consume` lets it move them out or they cannot be copied. It steps only
/// when asked for another element, so it never reads ahead on a pipe or a socket.
template <std::ranges::input_range R, bool Consume>
class RangeCursor {
 public:
  using Value = std::ranges::range_value_t<R>;

  explicit RangeCursor(R& range) : range_{&range} {}

  std::optional<Value> next() {
    auto& at = at_ ? ++*at_ : at_.emplace(std::ranges::begin(*range_));
    if (at == std::ranges::end(*range_)) return std::nullopt;
    if constexpr (Consume || !std::constructible_from<Value, std::ranges::range_reference_t<R>>) {
      return std::optional<Value>{std::in_place, std::ranges::iter_move(at)};
    } else {
      return std::optional<Value>{std::in_place, *at};
    }
  }

 private:
  R* range_;
  std::optional<std::ranges::iterator_t<R>> at_;
};

}  // namespace ddpstream::detail
