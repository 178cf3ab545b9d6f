#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/order/locator.hpp"
#include "ddpstream/core/detail/order/readahead.hpp"
#include "ddpstream/core/detail/order/selection.hpp"
#include "ddpstream/core/origin.hpp"

namespace ddpstream::detail {

/// Where the samples of a list of shards are. A shard is one block or several, and none is empty.
class ShardLayout {
 public:
  struct Block {
    Index shard = 0;
    Index samples = 0;
    Index bytes = 0;  ///< If it is cut small so that many can be mixed, and otherwise 0.
  };

  /// Where a filter has chosen the samples: which of all, and each shard's first among those.
  Shared<const Selection> kept{};
  std::vector<Index> shard_starts{};

  /// `blocks` are in the order of their shards, and `names` has one entry for each shard.
  ShardLayout(std::vector<Block> blocks, std::vector<std::string> names)
      : blocks_{std::move(blocks)}, names_{std::move(names)} {
    for (const Block& block : blocks_) {
      edges_.push_back(edges_.back() + block.samples);
      bytes_ += block.bytes;
    }
    if (blocks_.empty()) edges_.push_back(0);
    locator_ = Locator{edges_};
  }

  [[nodiscard]] const std::vector<Block>& blocks() const { return blocks_; }
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  [[nodiscard]] std::span<const Index> edges() const { return edges_; }
  [[nodiscard]] Locator::Place find(Index i) const { return locator_.find(i); }

  [[nodiscard]] BlockRef block_of(Index i) const {
    return {static_cast<Index>(find(i).interval), edges_.back() / length(blocks_), false};
  }

  [[nodiscard]] Origin origin(Index i) const {
    const Index shard = blocks_[find(i).interval].shard;
    if (!shard_starts.empty())
      return {"", names_[to_size(shard)], (*kept)[i] - shard_starts[to_size(shard)]};
    const auto first = std::ranges::lower_bound(blocks_, shard, {}, &Block::shard);
    return {"", names_[to_size(shard)], i - edges_[to_size(first - blocks_.begin())]};
  }

  /// Shards are often sorted, so small blocks get as many lanes as memory and traffic allow. A
  /// block in which a lane ends is read twice, so among many ranks a lane has at least 8 blocks.
  /// Positions depend on this rule, so it never changes.
  [[nodiscard]] Index lanes_for(Index lanes) const {
    constexpr Index most = 24;
    if (bytes_ == 0) return lanes;
    const Index by_memory = (most << 20) / pieces_in(bytes_, length(blocks_));
    const Index by_traffic = lanes <= 8 ? most : length(blocks_) / 8 / lanes;
    return lanes * std::clamp<Index>(std::min(by_memory, by_traffic), 1, most);
  }

 private:
  std::vector<Block> blocks_;
  std::vector<std::string> names_;
  std::vector<Index> edges_{0};
  Locator locator_;
  Index bytes_ = 0;
};

}  // namespace ddpstream::detail
