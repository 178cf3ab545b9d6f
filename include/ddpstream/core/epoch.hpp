#pragma once

#include <cstddef>
#include <iterator>
#include <memory>
#include <optional>
#include <utility>

#include "ddpstream/core/concepts.hpp"
#include "ddpstream/core/detail/base/shared.hpp"
#include "ddpstream/core/detail/run/description.hpp"
#include "ddpstream/core/detail/run/merge.hpp"
#include "ddpstream/core/detail/run/progress.hpp"
#include "ddpstream/core/detail/run/scan.hpp"
#include "ddpstream/core/position.hpp"

namespace ddpstream {
namespace detail {

/// One worker's part of the steps of an indexed epoch.
template <Indexed S>
struct StepsNode {
  Shared<const S> sequence;
  ShareRange range;

  [[nodiscard]] Scan<S> open(const Context& context) const {
    const Plan& plan = context.internal.plan;
    return {sequence, range.for_worker(context.worker, plan.workers), plan};
  }
};

/// Opens a whole pipeline as the stream of this rank's steps from the starting position.
template <Marks M, class Node>
auto open_steps(const Node& node, Progress& progress) {
  const Context context = progress.context();
  using Opened = decltype(node.open(context));
  if constexpr (Indexed<Opened>) {
    EpochCounters& counters = *context.internal.counters;
    const Plan& plan = context.internal.plan;
    StepsNode<Opened> steps{share<const Opened>(node.open(context)), {}};
    steps.range.end = size_of(*steps.sequence);
    if constexpr (!has(M, Marks::batched)) {  // Otherwise Batch has picked this rank's samples.
      counters.samples = steps.range.end;
      counters.share = steps.range.share = Share{plan.shard, counters.samples, plan.contiguous};
      steps.range.next = counters.share.count_before(context.internal.consumed);
      steps.range.end = counters.share.count_before(counters.samples);
    }
    progress.check_length();
    if constexpr (has(M, Marks::workers)) {
      return Merged<Scan<Opened>>{steps, context, has(M, Marks::batched)};
    } else {
      return Scan<Opened>{steps.sequence, steps.range, plan};
    }
  } else if constexpr (has(M, Marks::forked)) {
    return Merged<Opened>{node, context, has(M, Marks::batched)};
  } else {
    return node.open(context);
  }
}

}  // namespace detail

/// One rank's pass over a pipeline: an input range of steps. A step is a batch, or without
/// `Batch` one sample.
///
/// Workers start when it is made. Destroying it stops them, and waits for the calls into user
/// code that are under way. Use it from one thread; it may outlive its pipeline.
template <class Node, detail::Marks M>
class Epoch {
  using Opened = decltype(std::declval<const Node&>().open(std::declval<const Context&>()));
  using Steps = decltype(detail::open_steps<M>(std::declval<const Node&>(),
                                               std::declval<detail::Progress&>()));
  struct State;

 public:
  using Step = Sample<Steps>;

  class Iterator {
   public:
    using value_type = Step;
    using difference_type = std::ptrdiff_t;

    Iterator() = default;
    explicit Iterator(State* state) : state_{state} {}

    /// The step may be moved from.
    Step& operator*() const { return state_->take(); }
    Step* operator->() const { return &state_->take(); }

    Iterator& operator++() {
      state_->advance();
      return *this;
    }
    void operator++(int) { ++*this; }

    bool operator==(std::default_sentinel_t /*end*/) const { return !state_->ready(); }

   private:
    State* state_ = nullptr;
  };

  Epoch(Node node, const detail::Plan& plan, const Position& start)
      : state_{std::make_unique<State>(std::move(node), plan, start)} {}

  /// A second loop goes on after the last step that the first one saw.
  Iterator begin() {
    if (state().ended) {
      detail::fail({"this epoch has already ended; call epoch(e) on the pipeline for another"});
    }
    if (state().taken == state().fetched) state().current.reset();
    return Iterator{&state()};
  }
  [[nodiscard]] std::default_sentinel_t end() const { return {}; }

  /// Where to resume so as to go on after the step that was seen last. Prefetched steps and steps
  /// that were never dereferenced or passed over do not count.
  [[nodiscard]] Position position() const {
    // Without Batch a rank can be one sample short, but all must end at the same position.
    const bool short_rank = Indexed<Opened> && state().ended;
    Position position = state().progress.position(state().taken + (short_rank ? 1 : 0));
    if (state().identity.empty())
      state().identity = state().progress.identity(detail::description_of(state().node).identity());
    position.identity = state().identity;
    return position;
  }

  /// The steps that this rank has seen, since the start or since the position that it resumed.
  [[nodiscard]] Index steps() const { return state().taken; }

  /// The samples in those steps.
  [[nodiscard]] Index samples() const {
    return state().progress.samples(state().taken) - (Indexed<Opened> ? skipped() : 0);
  }

  /// The samples that `Map::skip` has left out of those steps. A stream also counts those that it
  /// has read ahead.
  [[nodiscard]] Index skipped() const { return state().progress.skipped(state().taken); }

  /// This rank's samples that `drop_last` leaves out. A stream knows them once it has ended.
  [[nodiscard]] Index dropped() const { return state().progress.counters().dropped; }

  /// What `steps()` will be at the end. With `Batch` it is the same on every rank.
  [[nodiscard]] Index total_steps() const
    requires Indexed<Opened>
  {
    return has(M, detail::Marks::batched) ? state().progress.counters().schedule.steps()
                                          : total_samples();
  }

  /// What `samples()` will be at the end, if none is skipped.
  [[nodiscard]] Index total_samples() const
    requires Indexed<Opened>
  {
    return state().progress.samples(state().progress.counters().samples);
  }

 private:
  struct State {
    State(Node pipeline, const detail::Plan& plan, const Position& start)
        : node{std::move(pipeline)},
          progress{plan, start, Indexed<Opened>, has(M, detail::Marks::batched)},
          source{detail::open_steps<M>(node, progress)} {
      if constexpr (!Indexed<Opened>) replay(start.consumed);
    }

    State(const State&) = delete;
    State(State&&) = delete;
    State& operator=(const State&) = delete;
    State& operator=(State&&) = delete;
    // Inlined into a user's loop, it makes g++ warn that `current` may be uninitialised.
    [[gnu::noinline]] ~State() = default;

    void replay(Index steps) {
      for (Index step = 0; step < steps; ++step) {
        if (source.next()) continue;
        progress.ran_dry_after(step);
        limit = 0;
        return;
      }
      limit = progress.plan().max_steps - steps;
    }

    /// Fetches the next step unless it is here already. False at the end.
    bool ready() {
      if (current || ended) return !ended;
      if (std::exchange(failed, true)) {
        detail::fail({"this epoch has already failed; resume from its position() to try again"});
      }
      if (fetched < limit) {
        if (auto step = source.next()) current.emplace(std::move(*step));
      }
      failed = false;
      ended = !current;
      if (current) ++fetched;
      return !ended;
    }

    Step& take() {
      if (!ready()) detail::fail({"read past the end of an epoch"});
      taken = fetched;
      return *current;  // NOLINT(bugprone-unchecked-optional-access): ready() has filled it
    }

    void advance() {
      take();
      current.reset();
    }

    Node node;  // Stages stay alive for as long as what they opened.
    detail::Progress progress;
    Steps source;
    std::optional<Step> current;
    detail::Identity identity;  // It is made for the first position.
    Index limit = detail::Plan::unlimited;
    Index fetched = 0;
    Index taken = 0;
    bool ended = false;
    bool failed = false;
  };

  [[nodiscard]] State& state() const {
    if (!state_) detail::fail({"this epoch has been moved from; use the one that it was moved to"});
    return *state_;
  }

  std::unique_ptr<State> state_;
};

}  // namespace ddpstream
