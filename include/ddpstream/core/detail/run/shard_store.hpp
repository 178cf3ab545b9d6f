#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <functional>
#include <numeric>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ddpstream/core/bytes.hpp"
#include "ddpstream/core/detail/order/block_cache.hpp"
#include "ddpstream/core/detail/order/shard_layout.hpp"
#include "ddpstream/core/detail/run/description.hpp"

// The mechanism behind every source that is read in place: blocks with known counts, a function
// that loads one, and read-ahead within a budget. A `Block` has its samples at `[0]`, `[1]`, ...
namespace ddpstream::detail {

template <class Block>
class ShardStore final : public BlockStore {
 public:
  struct Settings {
    std::vector<Index> footprints;  ///< What each block counts for in `memory`.
    Bytes memory{0};
    Index threads = 0;
    std::uint64_t fingerprint = 0;
    std::function<Block(std::size_t block)> load;  ///< Threads call it concurrently.
  };

  ShardStore(ShardLayout layout, Settings settings)
      : layout_{std::move(layout)},
        settings_{std::move(settings)},
        cache_{settings_.footprints,
               [this](std::size_t block, const auto& /*spare*/) {
                 return share<const Loaded>(settings_.load(block));
               },
               std::bind_front(&ShardStore::limits_for, this)} {}

  [[nodiscard]] const ShardLayout& layout() const { return layout_; }

  /// Loads a block, of which the caller reads `count` samples.
  [[nodiscard]] Shared<const Block> take(std::size_t block, Index count) const {
    Shared<const Loaded> loaded = cache_.load(block);
    const Index taken = loaded->taken += count;
    if (taken % layout_.blocks()[block].samples == 0) cache_.finish(block);
    return {&loaded->block, std::move(loaded.owner)};
  }

  void prefetch(Index block) const override { cache_.prefetch(to_size(block)); }
  [[nodiscard]] Owner begin_pass(Index held) const override { return cache_.begin_pass(held); }
  [[nodiscard]] Index lanes_for(Index lanes) const override { return layout_.lanes_for(lanes); }

  void require_budget(Index held) const override {
    const Index needed = sum_of_largest(settings_.footprints, held);
    if (needed <= settings_.memory.count()) return;
    fail({layout_.names().front(), ": this order reads ", std::min(held, length(layout_.blocks())),
          " blocks of these shards at a time, which need a memory of ", Bytes{needed}.to_string(),
          ", and it is ", settings_.memory.to_string(),
          "; raise it, or use fewer lanes in Shuffle, or fewer workers"});
  }

  /// The samples of a batch, whose blocks stay loaded as long as this lives.
  struct Located {
    std::vector<Shared<const Block>> blocks;
    std::vector<Locator::Place> places;  ///< Each `interval` is an index into `blocks`.
  };

  /// The blocks are all requested before any is awaited, so that they load side by side.
  [[nodiscard]] Located locate(const auto& indices) const {
    Located found{{}, std::vector<Locator::Place>(indices.size())};
    std::vector<std::pair<std::size_t, Index>>
        wanted;                              // Each block's number, and its samples here.
    std::array<std::size_t, 1024> recent{};  // By a block's number, its last place in `wanted`.
    for (std::size_t k = 0; k < indices.size(); ++k) {
      const auto [number, offset] = layout_.find(indices[k]);
      std::size_t& place = recent[number % recent.size()];
      if (wanted.empty() || wanted[place].first != number) {
        place = wanted.size();
        wanted.emplace_back(number, 0);
      }
      ++wanted[place].second;
      found.places[k] = {place, offset};
    }
    for (std::size_t i = 1; i < wanted.size(); ++i) cache_.prefetch(wanted[i].first);
    for (const auto& [number, count] : wanted) found.blocks.push_back(take(number, count));
    return found;
  }

  [[nodiscard]] Description describe() const {
    return {.data = {join({"shards with hash ", settings_.fingerprint >> 32U})},
            .details = {
                join({layout_.edges().back(), " samples in ", layout_.names().size(), " shards"})}};
  }

 private:
  struct Loaded {
    explicit Loaded(Block samples) : block{std::move(samples)} {}

    Block block;
    mutable std::atomic<Index> taken = 0;
  };

  /// It starts with room for one block ahead in each lane, so more shards take no more memory.
  [[nodiscard]] CacheLimits limits_for(Index held) const {
    const std::vector<Index>& sizes = settings_.footprints;
    const Index mean = pieces_in(std::reduce(sizes.begin(), sizes.end()), length(sizes));
    const Index wanted = sum_of_largest(sizes, held + 1) +
                         (std::min(held + settings_.threads, length(sizes)) * mean);
    return {.capacity = std::min(wanted, settings_.memory.count()),
            .ceiling = settings_.memory.count(),
            .threads = settings_.threads,
            .held = held};
  }

  ShardLayout layout_;
  Settings settings_;
  mutable BlockCache<const Loaded> cache_;
};

/// The samples of a store, as an indexed sequence.
template <class Block>
class ShardSequence {
 public:
  explicit ShardSequence(Shared<const ShardStore<Block>> store) : store_{std::move(store)} {}

  [[nodiscard]] std::span<const Index> edges() const { return store_->layout().edges(); }
  [[nodiscard]] SampleId id(Index i) const { return static_cast<SampleId>(i); }
  [[nodiscard]] const BlockStore* block_store() const { return store_.pointer; }
  [[nodiscard]] BlockRef block_of(Index i) const { return store_->layout().block_of(i); }
  [[nodiscard]] std::vector<Origin> origins(Index i) const { return {store_->layout().origin(i)}; }
  [[nodiscard]] Description describe() const { return store_->describe(); }

  [[nodiscard]] auto reader() const {
    return [this](Index i) {
      const auto [number, offset] = store_->layout().find(i);
      return own((*store_->take(number, 1))[to_size(offset)]);
    };
  }

  void read_each(const auto& indices, const auto& use) const {
    const auto found = store_->locate(indices);
    for (const Locator::Place& place : found.places)
      use([&] { return own((*found.blocks[place.interval])[to_size(place.offset)]); });
  }

 private:
  Shared<const ShardStore<Block>> store_;
};

}  // namespace ddpstream::detail
