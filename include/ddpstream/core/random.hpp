#pragma once

#include <cstdint>

#include "ddpstream/core/detail/base/hash.hpp"
#include "ddpstream/core/error.hpp"

namespace ddpstream {

/// A small generator (SplitMix64) that is cheap enough to make for every sample.
///
/// It also drives the distributions of <random>, but their results differ between standard
/// libraries, while those of `uniform` and `below` do not.
class Random {
 public:
  using result_type = std::uint64_t;

  explicit Random(std::uint64_t seed) : state_{seed} {}

  static constexpr result_type min() { return 0; }
  static constexpr result_type max() { return ~result_type{0}; }

  result_type operator()() { return detail::mix(state_ += detail::golden_gamma); }

  /// A number in [0, 1).
  double uniform() { return detail::unit_interval((*this)()); }

  /// An integer in [0, bound), without bias.
  Index below(Index bound) {
    if (bound < 1) detail::fail({"below needs a bound of at least 1, not ", bound});
    const auto span = static_cast<result_type>(bound);
    const result_type surplus = (0 - span) % span;
    result_type bits = (*this)();
    while (bits < surplus) bits = (*this)();
    return static_cast<Index>(bits % span);
  }

 private:
  std::uint64_t state_;
};

}  // namespace ddpstream
