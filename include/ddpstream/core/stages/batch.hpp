#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <optional>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/hash.hpp"
#include "ddpstream/core/detail/order/readahead.hpp"
#include "ddpstream/core/detail/order/schedule.hpp"
#include "ddpstream/core/stage.hpp"

namespace ddpstream {
namespace detail {

[[noreturn]] inline void fail_all_dropped(Index samples, Index batch) {
  fail({"there are no batches: drop_last leaves out all ", samples, " samples, as a step needs ",
        batch, "; use a smaller batch, or do not drop the last"});
}

/// Decides the steps that are left of an indexed epoch of `samples`, and records them.
inline const EpochCounters& schedule_steps(Index samples, const Context& context) {
  const Plan& plan = context.internal.plan;
  const Index batch = plan.global_batch();
  const Index begin = std::min(context.internal.consumed, samples);
  const Index kept = plan.drop_last ? samples - ((samples - begin) % batch) : samples;
  if (samples > 0 && kept == 0) fail_all_dropped(samples, batch);
  // Take counts steps from the start of the epoch, wherever it is resumed.
  const Index end = std::max(begin, Schedule{0, kept, batch}.start_of(plan.max_steps));

  EpochCounters& counters = *context.internal.counters;
  counters.samples = samples;
  counters.schedule = Schedule{begin, end, batch};
  counters.share = Share{plan.shard, samples, plan.contiguous};
  if (end == kept) {
    counters.dropped = counters.share.count_before(samples) - counters.share.count_before(kept);
  }
  return counters;
}

/// This rank's batches, indexed by step.
template <Indexed S>
class BatchedSequence {
 public:
  BatchedSequence(S upstream, const Context& context)
      : upstream_{std::move(upstream)},
        counters_{&schedule_steps(size_of(upstream_), context)},
        edges_{0, counters_->schedule.steps()},
        assigned_lanes_{lanes_to_assign(upstream_, context.internal.plan)},
        readahead_{upstream_,
                   counters_->share,
                   first_of(edges_.back()),
                   context.internal.plan,
                   samples_in_flight(context.internal.plan),
                   context.internal.will_be_read,
                   assigned_lanes_},
        may_skip_{context.internal.plan.skips} {
    EpochCounters& counters = *context.internal.counters;
    if (!counters.traced_step) return;
    if (*counters.traced_step >= edges_.back())
      fail({"there is no step ", *counters.traced_step, "; the epoch has ", edges_.back()});
    for_each_part(*counters.traced_step, [&](const Progression& indices) {
      for (std::size_t i = 0; i < indices.size(); ++i)
        counters.origins.push_back(origins_of(upstream_, indices[i]));
    });
  }

  [[nodiscard]] std::span<const Index> edges() const { return edges_; }

  [[nodiscard]] SampleId id(Index step) const {
    return hash_words(counters_->schedule.start_of(step), counters_->share.index_of(0));
  }

  [[nodiscard]] auto reader() const {
    return [this](Index step) {
      const Index k = first_of(step);
      const Index count = first_of(step + 1) - k;
      readahead_.at_batch(upstream_, k, count, step == 0);
      std::vector<Sample<S>> batch;
      batch.reserve(to_size(count));
      if (may_skip_) {
        read_or_skip(step, batch);
      } else {
        for_each_part(step, [&](const Progression& indices) {
          read_each(upstream_, indices, Append<Sample<S>>{&batch});
        });
      }
      return batch;
    };
  }

 private:
  /// Calls `visit` with this rank's indices in a step, in one part or one for each lane.
  void for_each_part(Index step, const auto& visit) const {
    const Share& share = counters_->share;
    const Schedule& steps = counters_->schedule;
    if (assigned_lanes_ > 0) {
      std::ranges::for_each(
          share.by_lane(steps.start_of(step), steps.start_of(step + 1), assigned_lanes_), visit);
      return;
    }
    const Index count = first_of(step + 1) - first_of(step);
    visit(Progression{.first = count > 0 ? share.index_of(first_of(step)) : 0,
                      .stride = share.stride(),
                      .count = to_size(count)});
  }

  void read_or_skip(Index step, std::vector<Sample<S>>& batch) const {
    auto read = upstream_.reader();
    std::vector<Index> skipped;
    for_each_part(step, [&](const Progression& indices) {
      for (std::size_t i = 0; i < indices.size(); ++i) {
        try {
          batch.push_back(own(read(indices[i])));
        } catch (const Skipped&) {
          skipped.push_back(first_of(step) - first_of(0) + length(batch) + length(skipped));
        }
      }
    });
    counters_->skips->record(step, std::move(skipped));
  }

  /// The number of a step's first sample among this rank's.
  [[nodiscard]] Index first_of(Index step) const {
    return counters_->share.count_before(counters_->schedule.start_of(step));
  }

  /// Those in the batches that are being made, waiting, or in the user's hands.
  [[nodiscard]] Index samples_in_flight(const Plan& plan) const {
    const Index batches = (plan.workers * (plan.queue_capacity(true) + 1)) + 1;
    const Index size = (plan.global_batch() / plan.shard.world_size()) + 1;
    return batches > counters_->samples / size ? counters_->samples : batches * size;
  }

  S upstream_;
  const EpochCounters* counters_;
  std::array<Index, 2> edges_;
  Index assigned_lanes_;
  Readahead readahead_;
  bool may_skip_;
};

template <Stream S>
class BatchedStream {
 public:
  BatchedStream(S upstream, const Context& context)
      : upstream_{std::move(upstream)},
        plan_{context.internal.plan},
        counters_{context.internal.counters},
        size_{Share{plan_.shard, 0, false}.count_before(plan_.global_batch())} {
    if (plan_.global_batch() < plan_.shard.world_size()) {
      fail({"a global batch of ", plan_.global_batch(), " leaves some of ",
            plan_.shard.world_size(),
            " ranks unable to read their streams; make it at least the world size"});
    }
  }

  std::optional<std::vector<Sample<S>>> next() {
    std::vector<Sample<S>> batch;
    batch.reserve(to_size(std::min<Index>(size_, 4096)));
    while (!drained_ && length(batch) < size_) {
      auto sample = upstream_.next();
      drained_ = !sample;
      if (sample && batch.empty()) id_ = upstream_.id();
      if (sample) batch.push_back(std::move(*sample));
    }
    if (batch.empty()) return std::nullopt;
    if (plan_.drop_last && length(batch) < size_) {
      // Among several ranks, one with too little is no error: the others may have plenty.
      if (counters_->batched == 0 && plan_.shard.world_size() == 1)
        fail_all_dropped(length(batch), size_);
      counters_->dropped = length(batch);
      return std::nullopt;
    }
    counters_->batched += length(batch);
    return batch;
  }

  [[nodiscard]] SampleId id() const { return id_; }

 private:
  S upstream_;
  Plan plan_;
  EpochCounters* counters_;
  Index size_;
  SampleId id_ = 0;
  bool drained_ = false;
};

}  // namespace detail

/// Gathers samples into `std::vector`s of `size` for each rank. Nothing is padded or repeated.
///
/// On an indexed pipeline all ranks take the same number of steps. A last step that would be less
/// than half full is evened out with the one before, and a batch is empty only when a step has
/// fewer samples than there are ranks. On a stream each rank ends with one short batch.
class Batch : public Stage {
 public:
  explicit Batch(std::integral auto size) : size_{detail::at_least(1, "the batch size", size)} {}

  /// Batches of `size` over all ranks together, so that adding ranks does not change a step.
  static Batch global(std::integral auto size) {
    Batch batch{size};
    batch.global_ = true;
    return batch;
  }

  /// Leaves out the samples that do not fill a last step. `Epoch::dropped` counts them.
  [[nodiscard]] Batch drop_last() const {
    Batch copy = *this;
    copy.drop_last_ = true;
    return copy;
  }

  static constexpr detail::Transition transition(detail::Facts /*p*/) {
    return {.rules = {detail::Rule::on_samples},
            .input = detail::Input::merged,
            .added = detail::Marks::batched};
  }

  void configure(detail::Facts p, detail::Plan& plan) const {
    plan.follows_mix = p.indexed && has(p.marks, detail::Marks::mixed);
    plan.batch = size_;
    plan.batch_is_global = global_;
    plan.drop_last = drop_last_;
  }

  template <Indexed S>
  auto open(S upstream, const Context& context) const {
    return detail::BatchedSequence<S>{std::move(upstream), context};
  }

  template <Stream S>
  auto open(S upstream, const Context& context) const {
    return detail::BatchedStream<S>{std::move(upstream), context};
  }

 private:
  Index size_;
  bool global_ = false;
  bool drop_last_ = false;
};

template <class P>
inline constexpr bool detail::dangles<P, Batch> = detail::CannotBeHeld<P>;

}  // namespace ddpstream
