#pragma once

#include <algorithm>
#include <atomic>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/order/schedule.hpp"
#include "ddpstream/core/detail/order/skips.hpp"
#include "ddpstream/core/origin.hpp"
#include "ddpstream/core/shard.hpp"

// What a pipeline knows about itself as a whole, rather than stage by stage.
namespace ddpstream::detail {

/// What has happened in a pipeline so far. It is part of the type, so stages can refuse to compile.
enum class Marks : unsigned {
  none = 0,
  ranked = 1U << 0U,        ///< Has a RankShard.
  by_key = 1U << 1U,        ///< That RankShard keeps equal keys together.
  replicated = 1U << 2U,    ///< Gives every rank everything, on purpose.
  workers = 1U << 3U,       ///< Has a WorkerShard.
  forked = 1U << 4U,        ///< Is a stream whose next stage will run once in each worker.
  whole_groups = 1U << 5U,  ///< The user vouches that no shard cuts through a group.
  batched = 1U << 6U,       ///< Has a Batch, so its elements are steps.
  varies = 1U << 7U,        ///< May differ from one epoch or world size to the next.
  expanded = 1U << 8U,      ///< A FlatMap has taken apart the elements that held whole groups.
  borrowed = 1U << 9U,      ///< Reads a range that its owner may change between epochs.
  shuffled = 1U << 10U,     ///< Its elements come in a random order.
  scrambled = 1U << 11U,    ///< So do the rows within its groups.
  fleeting = 1U << 12U,     ///< Its samples are views that are valid only until the next is read.
  late_split = 1U << 13U,   ///< A table's samples are split in a way that the table cannot see.
  skips = 1U << 14U,        ///< A Map leaves out the samples on which it fails.
  scanned = 1U << 15U,  ///< Is a stream that is made from an indexed pipeline, sample by sample.
  mixed = 1U << 16U,    ///< Its samples are in the order that a Mix gave them.
  packed = 1U << 17U,   ///< Its samples are made from the rows of Pack.
  expands = 1U << 18U,  ///< Has a FlatMap, so an element of its source may be many samples.
};

constexpr Marks operator|(Marks a, Marks b) {
  return static_cast<Marks>(std::to_underlying(a) | std::to_underlying(b));
}

constexpr Marks without(Marks marks, Marks some) {
  return static_cast<Marks>(std::to_underlying(marks) & ~std::to_underlying(some));
}

/// Whether `marks` has any of `some`.
constexpr bool has(Marks marks, Marks some) { return without(marks, some) != marks; }

constexpr Marks mark_if(bool condition, Marks marks) { return condition ? marks : Marks::none; }

/// The marks that are lost when a shard hands out a stream's elements one by one.
constexpr Marks lost_by_sharding(Marks marks) {
  return mark_if(has(marks, Marks::expanded), Marks::whole_groups);
}

/// The run-time settings that stages leave with the pipeline.
struct Plan {
  static constexpr Index unlimited = std::numeric_limits<Index>::max();

  Shard shard;
  bool contiguous = false;
  bool shuffled = false;
  Index workers = 1;
  Index prefetch = 0;   ///< 0 for the default.
  Index lanes = 0;      ///< 0 for the default.
  Index own_lanes = 0;  ///< Those of a fresh epoch, where a position has brought others.
  Index batch = 1;
  bool batch_is_global = false;
  bool drop_last = false;
  Index max_steps = unlimited;
  bool skips = false;
  bool follows_mix = false;  ///< Batch gets the samples in the order of their Mix.
  bool shuffles_mix = false;
  Index stands_for = 1;  ///< How many ranks a lone process is doing the work of, in a rehearsal.

  [[nodiscard]] Index global_batch() const {
    return batch_is_global ? batch : batch * shard.world_size();
  }

  /// How many results may wait for each worker.
  [[nodiscard]] Index queue_capacity(bool batches) const {
    if (prefetch > 0) return prefetch;
    return batches ? 4 : 64;
  }

  /// The steps in a whole indexed epoch of `samples`.
  [[nodiscard]] Index steps_in(Index samples) const {
    return std::min(max_steps,
                    drop_last ? samples / global_batch() : pieces_in(samples, global_batch()));
  }

  [[nodiscard]] Index lanes_or_default() const {
    return lanes > 0 ? lanes : std::max<Index>(8, 4 * shard.world_size());
  }
};

/// Batch records an epoch's steps here, since later stages may turn its batches into anything.
struct EpochCounters {
  Index samples = 0;  ///< Indexed: the length of the whole epoch, over all ranks.
  Schedule schedule;  ///< Indexed: the steps that are left.
  Share share;        ///< Indexed: this rank's part of them.

  std::atomic<Index> batched = 0;  ///< Stream: the samples that are in batches so far.
  std::atomic<Index> dropped = 0;  ///< This rank's samples that `drop_last` has left out.
  Shared<SkipCounts> skips = detail::share<SkipCounts>();

  /// How far the sources of a named Mix had got, by the position that the epoch resumes, and by
  /// those that it gives.
  std::string saved_progress;
  Index saved_consumed = 0;
  bool saved_at_end = false;
  std::string progress;

  std::optional<Index> traced_step;  ///< If it is set, Batch finds the `origins` of that step.
  std::vector<std::vector<Origin>> origins;
};

/// Has the last scan of a pipeline give only the indices `[first, end)`, and record how many it
/// has.
struct ScanPart {
  Index first = 0;
  Index end = 0;
  Index size = 0;
};

}  // namespace ddpstream::detail
