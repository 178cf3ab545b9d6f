#pragma once

#include <bit>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/hash.hpp"
#include "ddpstream/core/detail/order/locator.hpp"

namespace ddpstream::detail {

/// Some of the indices from 0 on, in order. It takes about 3 bits for each, chosen or not.
class Selection {
 public:
  /// Asks `is_chosen(i)` about every index below `size` in turn.
  static std::vector<std::uint64_t> bits_of(Index size, auto is_chosen) {
    std::vector<std::uint64_t> words(to_size((size / 64) + 1));
    for (Index i = 0; i < size; ++i) {
      if (is_chosen(i)) words[to_size(i / 64)] |= std::uint64_t{1} << (i % 64);
    }
    return words;
  }

  explicit Selection(std::vector<std::uint64_t> bits) : words_{std::move(bits)} {
    std::vector<Index> chosen_before{0};
    chosen_before.reserve(words_.size() + 1);
    for (const std::uint64_t word : words_) {
      chosen_before.push_back(chosen_before.back() + std::popcount(word));
    }
    locator_ = Locator{std::move(chosen_before)};
  }

  /// The k-th index that was chosen.
  Index operator[](Index k) const {
    auto [number, skipped] = locator_.find(k);
    std::uint64_t word = words_[number];
    for (; skipped > 0; --skipped) word &= word - 1;
    return (64 * static_cast<Index>(number)) + std::countr_zero(word);
  }

  /// How many of the indices before `i` were chosen.
  [[nodiscard]] Index count_before(Index i) const {
    const std::uint64_t lower = (std::uint64_t{1} << (i % 64)) - 1;
    return locator_.start_of(to_size(i / 64)) + std::popcount(words_[to_size(i / 64)] & lower);
  }

  [[nodiscard]] const std::vector<std::uint64_t>& bits() const { return words_; }

  [[nodiscard]] std::uint64_t hash() const {
    return std::accumulate(words_.begin(), words_.end(), std::uint64_t{0}, hash_step);
  }

 private:
  std::vector<std::uint64_t> words_;
  Locator locator_;
};

}  // namespace ddpstream::detail
