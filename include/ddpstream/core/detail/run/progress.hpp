#pragma once

#include <algorithm>

#include "ddpstream/core/context.hpp"
#include "ddpstream/core/detail/order/plan.hpp"
#include "ddpstream/core/error.hpp"
#include "ddpstream/core/position.hpp"

namespace ddpstream::detail {

/// Translates between an epoch's count of steps and positions, in both directions.
class Progress {
 public:
  /// Refuses a position that was taken under conditions which gave another order.
  Progress(const Plan& plan, const Position& start, bool indexed, bool batched)
      : plan_{plan}, start_{start}, indexed_{indexed}, batched_{batched} {
    at_least(0, "the epoch", start.epoch);
    if (start.consumed < 0) fail({"a position cannot have consumed ", start.consumed, " samples"});
    if (start.consumed > 0 && start.lanes != Position::any) {
      if (plan.lanes > 0) expect("a lane count of ", start.lanes, plan.lanes);
      plan_.lanes = at_least(1, "a position's lane count", start.lanes);
    }
    plan_.lanes = plan_.lanes_or_default();
    if (plan_.lanes != plan.lanes_or_default()) plan_.own_lanes = plan.lanes_or_default();
    if (start.consumed > 0 && (indexed ? start.batch : start.samples) != Position::any) {
      fail({"this position was taken on ", indexed ? "a stream" : "an indexed pipeline",
            ", and this pipeline is not one; resume with the pipeline that gave it"});
    }
    if (start.consumed > 0 && start.samples != Position::any &&
        (start.world_size != Position::any) != plan.contiguous) {
      fail({"this position was taken with another policy of RankShard; restore that"});
    }
    if (const auto saved = start.identity.parts().find(progress_part);
        saved != start.identity.parts().end())
      counters_.saved_progress = saved->second;
    counters_.saved_consumed = start.consumed;
    counters_.saved_at_end = start.consumed == start.samples;
    expect("a world size of ", start.world_size, plan.shard.world_size());
    expect("rank ", start.rank, plan.shard.rank());
    expect("a worker count of ", start.workers, plan.workers);
    expect("a global batch of ", start.batch, plan.global_batch());
  }

  [[nodiscard]] Context context(bool will_be_read = true) {
    return {.epoch = start_.epoch,
            .worker = 0,
            .internal = {.plan = plan_,
                         .consumed = indexed_ ? start_.consumed : 0,
                         .will_be_read = will_be_read,
                         .counters = &counters_,
                         .pool = nullptr}};
  }

  /// Checks the position against the length of an indexed epoch, once that is in the counters.
  void check_length() const {
    if (counters_.saved_progress.empty())
      expect("a sample count of ", start_.samples, counters_.samples);
    if (start_.consumed > counters_.samples) {
      fail({"cannot resume after ", start_.consumed, " samples: the epoch has ", counters_.samples,
            "; restore the data, or begin a new epoch"});
    }
  }

  /// For a stream that has ended within its replay. Only a position that several ranks share
  /// allows that, since it counts the steps of the longest.
  void ran_dry_after(Index steps) {
    if (start_.rank != Position::any || start_.world_size <= 1) {
      fail({"cannot resume after ", start_.consumed, " steps: the stream ended after ", steps,
            "; restore the data, or begin a new epoch"});
    }
    start_.consumed = steps;
  }

  /// The position after `steps` steps from the start.
  [[nodiscard]] Position position(Index steps) const {
    Position position{.epoch = start_.epoch, .consumed = consumed(steps), .lanes = plan_.lanes};
    if (indexed_) {
      position.samples = counters_.samples;
      if (plan_.contiguous) position.world_size = plan_.shard.world_size();
    } else {
      position.world_size = plan_.shard.world_size();
      position.rank = plan_.shard.rank();
      position.workers = plan_.workers;
      position.batch = plan_.global_batch();
    }
    return position;
  }

  /// This rank's samples in the first `steps` steps from the start.
  [[nodiscard]] Index samples(Index steps) const {
    return samples_before(consumed(steps)) - samples_before(start_.consumed);
  }

  /// The samples that Map has skipped in the first `steps`. A stream counts those read ahead too.
  [[nodiscard]] Index skipped(Index steps) const {
    if (!plan_.skips) return 0;
    return indexed_ ? counters_.skips->before(steps) : counters_.skips->failures.load();
  }

  /// What positions carry: the pipeline's identity, and how far the sources of a named Mix have
  /// got.
  [[nodiscard]] Identity identity(const Identity& pipeline) const {
    if (counters_.progress.empty()) return pipeline;
    IdentityParts parts = pipeline.parts();
    parts[progress_part] = counters_.progress;
    for (const auto& part : start_.identity.parts()) {
      if (part.first.starts_with(source_part)) parts.insert(part);  // It may come back.
    }
    return Identity{std::move(parts)};
  }

  void trace(Index step) { counters_.traced_step = at_least(0, "the step", step); }

  [[nodiscard]] const EpochCounters& counters() const { return counters_; }
  [[nodiscard]] const Plan& plan() const { return plan_; }

 private:
  [[nodiscard]] Index consumed(Index steps) const {
    if (!indexed_) return start_.consumed + steps;
    if (batched_) return counters_.schedule.start_of(steps);
    const Index world = plan_.shard.world_size();
    if (steps > (counters_.samples - start_.consumed) / world) return counters_.samples;
    return start_.consumed + (steps * world);
  }

  [[nodiscard]] Index samples_before(Index consumed) const {
    if (indexed_) return counters_.share.count_before(consumed);
    if (!batched_) return consumed;
    // Every batch of a stream is full but the last.
    const Index batch = Share{plan_.shard, 0, false}.count_before(plan_.global_batch());
    return std::min(consumed * batch, counters_.batched.load());
  }

  void expect(const char* what, Index saved, Index now) const {
    if (start_.consumed == 0 || saved == Position::any || saved == now) return;
    fail({"this position was taken with ", what, saved, " and cannot be resumed with ", what, now,
          ", which gives another order; restore that, or start the epoch again"});
  }

  Plan plan_;
  Position start_;
  bool indexed_;
  bool batched_;
  EpochCounters counters_;
};

}  // namespace ddpstream::detail
