#pragma once

#include <algorithm>
#include <numeric>

#include "ddpstream/core/concepts.hpp"
#include "ddpstream/core/detail/base/shared.hpp"
#include "ddpstream/core/detail/order/plan.hpp"
#include "ddpstream/core/detail/order/schedule.hpp"

// Telling a store whose blocks are not all in memory what is coming. The order of an epoch is
// known in advance, so nothing needs to be guessed.
namespace ddpstream::detail {

/// A store whose blocks are loaded on demand. `held` is how many blocks a pass needs at a time.
class BlockStore {  // NOLINT(*-special-member-functions): it has no state
 public:
  virtual ~BlockStore() = default;
  virtual void prefetch(Index block) const = 0;
  /// Throws if the memory budget is too small.
  virtual void require_budget(Index held) const = 0;
  /// Loading threads may run until the result is destroyed.
  [[nodiscard]] virtual Owner begin_pass(Index held) const = 0;
  /// The lanes to read in where `lanes` are asked for: a multiple, if the blocks are small.
  [[nodiscard]] virtual Index lanes_for(Index lanes) const { return lanes; }
};

/// The block that holds a sample.
struct BlockRef {
  Index block = 0;
  Index samples_per_block = 1;  ///< On average, and at least 1.
  bool is_lent = true;          ///< Whether a sample refers to its block. If not, it is a copy.
};

/// A sequence that may read from a `BlockStore`. If `block_store()` is not null, `block_of(i)` says
/// where sample `i` is. Stages pass both on from upstream, as they do a sample's id.
template <class S>
concept Paged = requires(const S& sequence) { sequence.block_store(); };

template <class S>
const BlockStore* block_store_of([[maybe_unused]] const S& sequence) {
  if constexpr (Paged<S>) return sequence.block_store();
  return nullptr;
}

template <class S>
Index lanes_for(const S& sequence, Index lanes) {
  const BlockStore* store = block_store_of(sequence);
  return store != nullptr ? store->lanes_for(lanes) : lanes;
}

/// A shuffled sequence. `mixed_lanes()` is the number of lanes that it interleaves.
template <class S>
concept Laned = requires(const S& sequence) { sequence.mixed_lanes(); };

/// The number of lanes if ranks are assigned each step's samples lane by lane, or 0 for the usual
/// round-robin. That is needed after a resume on a world size that does not divide the lanes.
template <Indexed S>
Index lanes_to_assign([[maybe_unused]] const S& sequence, const Plan& plan) {
  if constexpr (Laned<S>) {
    const Index lanes = sequence.mixed_lanes();
    if (plan.own_lanes > 0 && !plan.contiguous && lanes > 1 && lanes % plan.shard.world_size() != 0)
      return lanes;
  }
  return 0;
}

/// Looks ahead along one rank's share of a sequence. It does nothing unless that is `Paged`.
class Readahead {
 public:
  Readahead() = default;

  /// The reader and the queues after it keep up to `held_samples` of the share alive. Unless
  /// the sequence `will_be_read`, this only checks the store's budget. The store must outlive it.
  template <Indexed S>
  Readahead(const S& sequence, Share share, Index end, const Plan& plan, Index held_samples,
            bool will_be_read, Index assigned_lanes = 0)
      : share_{share}, end_{end}, assigned_lanes_{assigned_lanes} {
    if constexpr (Paged<S>) {
      const BlockStore* store = sequence.block_store();
      if (store == nullptr || size_of(sequence) == 0) return;
      const BlockRef first = sequence.block_of(0);
      const Index stride = share.stride();
      // Copies that wait in queues hold no block, so only those that are being made count.
      if (!first.is_lent) held_samples /= plan.queue_capacity(true) + 1;
      const auto blocks_held = [&](Index all_lanes, Index mine) {
        lanes_ = mine;
        per_block_ = std::max<Index>(1, first.samples_per_block * all_lanes / mine / stride);
        return mine + 1 + (held_samples / per_block_);
      };
      const auto in_turns = [&](Index lanes) {
        return blocks_held(lanes, lanes / std::gcd(lanes, stride));
      };
      const Index fresh = plan.shuffled && plan.own_lanes > 0
                              ? in_turns(store->lanes_for(plan.own_lanes))
                              : Plan::unlimited;
      Index held = in_turns(plan.shuffled ? store->lanes_for(plan.lanes_or_default()) : 1);
      if (assigned_lanes > 0) {
        first_lane_ = plan.shard.rank() * assigned_lanes / stride;
        const Index mine =
            pieces_in((plan.shard.rank() + 1) * assigned_lanes, stride) - first_lane_;
        // A step has a sample more of some lanes, which moves the ends of a rank's stretch.
        const Index strays = 1 + (assigned_lanes * assigned_lanes / 2 / plan.global_batch());
        held = blocks_held(assigned_lanes, mine) + std::min(strays, assigned_lanes - mine);
      }
      // A position is never refused for a budget that suits a fresh epoch.
      store->require_budget(std::min(held, fresh));
      if (will_be_read) pass_ = store->begin_pass(held);
    }
  }

  /// About how many of the share's samples are read from each block.
  [[nodiscard]] Index per_block() const { return per_block_; }

  /// The share's k-th sample is about to be read. Call it at least once for each block's worth.
  template <Indexed S>
  void at(const S& sequence, Index k, bool first_call) const {
    if constexpr (Paged<S>) {
      const BlockStore* store = sequence.block_store();
      if (store == nullptr) return;
      // A block ahead in each lane, and never fewer blocks than can be loaded side by side.
      const Index blocks = std::max<Index>(lanes_, 4);
      for (Index ahead = first_call ? 0 : blocks; ahead <= blocks; ++ahead) {
        const Index from = k + (ahead * per_block_);
        for (Index i = from; i < std::min(from + lanes_, end_); ++i) {
          Index position = share_.index_of(i);
          if (assigned_lanes_ > 0) {
            const Index turn = share_.index_of(from) / assigned_lanes_ * assigned_lanes_;
            position = std::min(turn + first_lane_ + i - from, size_of(sequence) - 1);
          }
          store->prefetch(sequence.block_of(position).block);
        }
      }
    }
  }

  /// The same for a batch of `count` samples. If it spans several blocks of a lane, this looks
  /// ahead to the end of the next batch.
  template <Indexed S>
  void at_batch(const S& sequence, Index k, Index count, bool first_call) const {
    at(sequence, k, first_call);
    if (per_block_ >= count) return;
    const Index span = per_block_ * std::max<Index>(lanes_, 4);
    for (Index from = k + count - span; count > span && from + span < k + (2 * count);
         from += per_block_ * lanes_)
      at(sequence, from, false);
  }

 private:
  Owner pass_;
  Share share_;
  Index end_ = 0;
  Index assigned_lanes_ = 0;
  Index first_lane_ = 0;  // This rank's, where samples are assigned by lane.
  Index lanes_ = 1;       // Those that this rank reads from.
  Index per_block_ = Plan::unlimited;
};

}  // namespace ddpstream::detail
