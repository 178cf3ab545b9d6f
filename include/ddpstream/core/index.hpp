#pragma once

#if __cplusplus < 202302L || (defined(__GNUC__) && !defined(__clang__) && __GNUC__ < 16)
#error "ddpstream needs both -std=c++23 and a recent compiler: GCC 16 or Clang 22, or later."
#include <unsupported_compiler>  // Unlike #error, a missing header stops the compilation.
#endif

#include <cstddef>
#include <cstdint>

namespace ddpstream {

/// Every count and position in the library. Signed, so that a negative size can be refused.
using Index = std::int64_t;

/// Names a sample by where it came from, whichever rank or worker ends up with it.
using SampleId = std::uint64_t;

namespace detail {

constexpr std::size_t to_size(Index index) { return static_cast<std::size_t>(index); }

template <class Container>
constexpr Index length(const Container& container) {
  return static_cast<Index>(container.size());
}

/// How many pieces of `size` it takes to hold `total`, for a total of any magnitude.
constexpr Index pieces_in(Index total, Index size) {
  return total > 0 ? ((total - 1) / size) + 1 : 0;
}

/// Where part `part` begins when `total` things are cut into `parts` nearly equal runs.
constexpr Index part_begin(Index total, Index parts, Index part) {
  const Index longer = total % parts;
  return (part * (total / parts)) + (part < longer ? part : longer);
}

}  // namespace detail
}  // namespace ddpstream
