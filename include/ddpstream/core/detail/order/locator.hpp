#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/mappable.hpp"
#include "ddpstream/core/index.hpp"

namespace ddpstream::detail {

/// Finds which of many consecutive intervals holds an index, in constant time on average and with
/// a few words of memory for each interval.
class Locator {
 public:
  Locator() = default;

  /// `edges` rise from 0 to the total. Intervals may be empty.
  explicit Locator(std::vector<Index> edges) : edges_{std::move(edges)} {
    const Index total = edges_.back();
    while ((total >> shift_) > 2 * length(edges_)) ++shift_;
    hints_.own().resize(to_size(total > 0 ? ((total - 1) >> shift_) + 1 : 0));
    for (Index number = 0, interval = 0; std::uint32_t& hint : hints_.own()) {
      const Index index = number++ << shift_;
      while (edges_[to_size(interval + 1)] <= index) ++interval;
      hint = static_cast<std::uint32_t>(interval);
    }
  }

  struct Place {
    std::size_t interval;
    Index offset;
  };

  [[nodiscard]] Place find(Index index) const {
    return settle(step(hints_[to_size(index >> shift_)], index), index);
  }

  /// Calls `use(items[interval], offset)` for each index, and a little earlier `expect` with the
  /// same. The loads come first, in loops without a branch that could be guessed wrong, so that
  /// their cache misses overlap.
  template <class Item>
  void find_each(std::span<const Index> indices, const Item* items, const auto& expect,
                 const auto& use) const {
    constexpr std::size_t ahead = 4;
    std::array<std::size_t, 128> near;  // NOLINT(*-member-init): written before read
    while (!indices.empty()) {
      const std::size_t count = std::min(near.size(), indices.size());
      for (std::size_t i = 0; i < count; ++i) near[i] = hints_[to_size(indices[i] >> shift_)];
      for (std::size_t i = 0; i < count; ++i) {
        __builtin_prefetch(&edges_[near[i] + 1]);
        __builtin_prefetch(items + near[i]);
      }
      for (std::size_t i = 0; i < count; ++i) near[i] = step(step(near[i], indices[i]), indices[i]);
      for (std::size_t i = 0; i < count; ++i) {
        if (i + ahead < count) {
          const Place coming = settle(near[i + ahead], indices[i + ahead]);
          expect(items[coming.interval], coming.offset);
        }
        const auto [interval, offset] = settle(near[i], indices[i]);
        use(items[interval], offset);
      }
      indices = indices.subspan(count);
    }
  }

  /// For a cache.
  auto parts() { return std::tie(edges_, hints_, shift_); }

  [[nodiscard]] Index start_of(std::size_t interval) const { return edges_[interval]; }
  [[nodiscard]] Index size_of(std::size_t interval) const {
    return edges_[interval + 1] - edges_[interval];
  }

 private:
  [[nodiscard]] std::size_t step(std::size_t interval, Index index) const {
    return interval + (edges_[interval + 1] <= index ? 1U : 0U);
  }

  [[nodiscard]] Place settle(std::size_t interval, Index index) const {
    while (edges_[interval + 1] <= index) ++interval;
    return {.interval = interval, .offset = index - edges_[interval]};
  }

  Mappable<Index> edges_;
  Mappable<std::uint32_t> hints_;  // The interval of each multiple of 2^shift_.
  int shift_ = 0;
};

}  // namespace ddpstream::detail
