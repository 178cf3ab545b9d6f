#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "ddpstream/core/concepts.hpp"
#include "ddpstream/core/detail/base/interrupt.hpp"
#include "ddpstream/core/error.hpp"
#include "ddpstream/core/stages/detail/documents.hpp"

namespace ddpstream::detail {

/// The length of a sample that is a range, or of its `input_ids`.
struct OwnLength {
  static constexpr bool is_own = true;

  template <class T>
  Index operator()(const T& sample) const {
    static_assert(
        requires { tokens_of(sample).size(); },
        "ddpstream: these samples have no size(). For Pack, Map them to ranges of "
        "tokens. For Bucket, give it a function that returns a sample's length.");
    return length(tokens_of(sample));
  }
};

/// Those of the samples `[first, end)`. If `length_of` `is_own`, the source may know them.
template <Indexed S>
std::vector<Index> read_lengths(const S& sequence, Index first, Index end, const auto& length_of) {
  check_interrupt();
  bool is_own = false;
  if constexpr (requires { length_of.is_own; }) is_own = length_of.is_own;
  std::vector<Index> lengths;
  lengths.reserve(to_size(end - first));
  std::optional<ReaderOf<S>> read;
  for (Index i = first; i < end; ++i) {
    if ((i - first) % 256 == 0) read.reset();  // A reader keeps every block that it touches.
    if (lengths.emplace_back(is_own ? stored_length_of(sequence, i) : -1) >= 0) continue;
    if (!read) read.emplace(sequence.reader());
    lengths.back() = at_least(0, "a sample's length", std::invoke(length_of, (*read)(i)));
  }
  return lengths;
}

}  // namespace ddpstream::detail
