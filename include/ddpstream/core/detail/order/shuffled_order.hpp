#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "ddpstream/core/concepts.hpp"
#include "ddpstream/core/detail/base/hash.hpp"
#include "ddpstream/core/detail/order/locator.hpp"
#include "ddpstream/core/detail/order/permutation.hpp"

namespace ddpstream::detail {

/// Maps the positions of a shuffled epoch to the indices of its samples.
///
/// The blocks are permuted, and so are the samples within each. That sequence is cut into lanes,
/// which take turns: a batch mixes as many blocks as there are lanes, and needs no more than those.
class ShuffledOrder {
 public:
  ShuffledOrder(std::span<const Index> edges, std::uint64_t key, Index lanes)
      : lanes_{edges.size() > 2 ? lanes : 1},
        lane_length_{edges.back() / lanes_},
        longer_lanes_{edges.back() % lanes_} {
    const Index count = length(edges) - 1;
    const Permutation block_order{count, hash_words(key)};
    std::vector<Index> shuffled_edges(edges.size());
    for (Index place = 0; place < count; ++place) {
      const std::size_t block = to_size(block_order(place));
      const Index size = edges[block + 1] - edges[block];
      blocks_.push_back(
          {.first = edges[block], .order = {size, hash_words(key, block), count > 1}});
      shuffled_edges[to_size(place + 1)] = shuffled_edges[to_size(place)] + size;
    }
    locator_ = Locator{std::move(shuffled_edges)};
  }

  [[nodiscard]] Index lanes() const { return lanes_; }

  Index operator()(Index position) const {
    const auto [place, offset] = locate(position);
    return blocks_[place].first + blocks_[place].order(offset);
  }

  /// Some sample of the block that has a position, which is quicker to find than its own.
  [[nodiscard]] Index near(Index position) const {
    return blocks_[locate(position).interval].first;
  }

  /// The samples of a batch. Lane by lane, it has to divide and to search only once for each block.
  std::vector<Index> operator()(const Progression& positions) const {
    std::vector<Index> indices(positions.size());
    const Index common = std::gcd(lanes_, positions.stride);
    const std::size_t period = to_size(lanes_ / common);
    const Index step = positions.stride / common;
    for (std::size_t lane = 0; lane < std::min(period, indices.size()); ++lane) {
      for (std::size_t i = lane; i < indices.size();) {
        const auto [place, offset] = locate(positions[i]);
        const Block block = blocks_[place];
        const Index count = pieces_in(locator_.size_of(place) - offset, step);
        const std::size_t end = std::min(indices.size(), i + (to_size(count) * period));
        for (std::size_t k = i, nth = 0; k < end; k += period)
          indices[k] = block.order.in_segments(offset + (static_cast<Index>(nth++) * step));
        for (; i < end; i += period) indices[i] = block.first + block.order.in_block(indices[i]);
      }
    }
    return indices;
  }

 private:
  struct Block {
    Index first;
    LocalPermutation order;
  };

  [[nodiscard]] Locator::Place locate(Index position) const {
    const Index lane = position % lanes_;
    const Index lane_start = (lane * lane_length_) + std::min(lane, longer_lanes_);
    return locator_.find(lane_start + (position / lanes_));
  }

  Index lanes_;
  Index lane_length_;
  Index longer_lanes_;
  std::vector<Block> blocks_;
  Locator locator_;
};

}  // namespace ddpstream::detail
