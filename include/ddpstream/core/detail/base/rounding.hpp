#pragma once

#include <cmath>
#include <concepts>
#include <limits>

namespace ddpstream::detail {

/// How far `a - b` may be off because both were rounded. 0.8 - 0.7 is more than 0.1, and is no gap.
/// An infinity was not rounded.
template <std::floating_point Real>
Real rounding_between(Real a, Real b) {
  const auto of = [](Real x) {
    return std::isinf(x) ? 0 : 2 * std::numeric_limits<Real>::epsilon() * std::abs(x);
  };
  return of(a) + of(b);
}

}  // namespace ddpstream::detail
