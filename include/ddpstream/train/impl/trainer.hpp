#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/ddp/detail/stopwatch.hpp"
#include "ddpstream/train/detail/epoch_totals.hpp"
#include "ddpstream/train/detail/preflight.hpp"
#include "ddpstream/train/detail/run_manager.hpp"
#include "ddpstream/train/trainer.hpp"  // NOLINT(*-include-cycle)

namespace ddpstream {
namespace detail {

/// Only a stream looks ahead, since making a batch before a checkpoint could draw random numbers.
inline bool has_more(ErasedEpoch& epoch) {
  const std::optional<Index> total = epoch.total_steps();
  return total ? epoch.steps() < *total : epoch.has_batch();
}

/// The number of the run's last step, or nullopt for a stream or a practically endless run.
inline std::optional<Index> last_step(const ErasedPipeline& train, const ErasedEpoch& epoch,
                                      const RunState& state, const FitOptions& options) {
  const std::optional<Index> batches = epoch.total_steps();
  if (!batches) return std::nullopt;
  const Index whole = pieces_in(train.plan.steps_in(epoch.position().samples), options.accumulate);
  if (whole > max_size / options.epochs) return std::nullopt;
  const Index later = options.epochs - state.position.epoch - 1;
  return state.step + pieces_in(*batches, options.accumulate) + (later * whole);
}

}  // namespace detail

DDPSTREAM_INLINE Trainer::Trainer(const World& world, torch::nn::Module& model,
                                  torch::optim::Optimizer& optimizer, FitOptions options)
    : world_{&world},
      model_{&model},
      optimizer_{&optimizer},
      options_{detail::checked_options(std::move(options), world.device())},
      synced_{world,
              optimizer,
              {.clip = options_.clip,
               .precision = options_.precision,
               .bucket_bytes = options_.bucket_bytes}} {}

DDPSTREAM_INLINE std::vector<EpochReport> Trainer::fit_erased(const ErasedPipeline& train,
                                                              const ErasedPipeline* valid) {
  detail::Preflight preflight{*world_, *model_, *optimizer_, options_};
  preflight.add(train);
  if (valid != nullptr) preflight.add(*valid);
  detail::RunManager run{*world_,   *model_, *optimizer_, options_, preflight.finish(),
                         preflight, synced_};

  while (!run.finished()) {
    EpochReport report = train_epoch(train, run);
    detail::Stopwatch clock;
    sync_buffers(*world_, *model_);
    if (valid != nullptr) {
      const Tally tally = score(*valid, [&] { return run.stop_requested(); });
      run.stop_if_asked();  // A resumed run then validates this epoch again.
      detail::add_scores(report, "val_", totals(tally));
    }
    run.state().counters["other"] += clock.lap();
    detail::add_counters(report, run.state().counters, *world_);
    run.end_epoch(report);
  }
  return run.state().history;
}

DDPSTREAM_INLINE EpochReport Trainer::train_epoch(const ErasedPipeline& train,
                                                  detail::RunManager& run) {
  detail::RunState& state = run.state();
  Scores& counters = state.counters;
  model_->train();
  detail::Stopwatch clock;
  const std::unique_ptr<detail::ErasedEpoch> epoch = train.open(state.position);
  const std::optional<Index> total = detail::last_step(train, *epoch, state, options_);
  const bool audits = options_.audit && train.ranked && world_->size() > 1;
  // Only on an indexed pipeline of batches does each rank know by itself when the epoch ends.
  const bool ahead = train.indexed && train.batched && !train.plan.skips &&
                     options_.precision != Precision::fp16 && options_.run_ahead == true;
  BatchAudit audit;

  bool more = true;  // A rank with no batches left keeps stepping until all ranks are done.
  for (Index steps = 1; more; ++steps) {
    const Index batches_before = epoch->steps();
    accumulate(*epoch, audits ? &audit : nullptr, state, clock);

    const StepFlags flags{.more = detail::has_more(*epoch), .stop = run.stop_requested()};
    counters["data"] += clock.lap();
    run.set_learning_rates();
    const StepResult result = ahead ? synced_.step_ahead(flags) : synced_.step(flags);
    counters["sync"] += result.sync_seconds;
    counters["compute"] += clock.lap() - result.sync_seconds;
    more = ahead ? flags.more : result.any.more;

    if (audits && (steps == BatchAudit::batches || (!more && steps < BatchAudit::batches))) {
      audit.check(*world_);
    }
    run.end_step(result, ahead ? epoch->steps() > batches_before : result.samples > 0,
                 epoch->position());
    run.console().progress(state.position.epoch, options_.epochs, state.step, total, result.loss);
    counters["other"] += clock.lap();
  }
  synced_.settle();
  counters["dropped"] = static_cast<double>(epoch->dropped());
  counters["failed"] += static_cast<double>(epoch->skipped());
  return report_epoch(train, state);
}

DDPSTREAM_INLINE void Trainer::accumulate(detail::ErasedEpoch& epoch, BatchAudit* audit,
                                          detail::RunState& state, detail::Stopwatch& clock) {
  for (Index left = options_.accumulate; left > 0; --left) {
    const bool has_batch = epoch.has_batch();
    const Index samples = has_batch ? epoch.take() : 0;
    state.counters["data"] += clock.lap();
    if (has_batch && audit != nullptr && epoch.steps() <= BatchAudit::batches) {
      audit->add(epoch.digest_batch(), samples);
    }
    if (samples > 0) {
      const Output output = forward(epoch);
      if (left == 1 && options_.gather == nullptr) {
        synced_.last_backward(output.loss, samples, output.weights);
      } else {
        synced_.backward(output.loss, samples, output.weights);
      }
      state.tally.add(output, samples);
      state.counters["samples"] += static_cast<double>(samples);
    }
    if (has_batch) epoch.drop_batch();
    if (options_.gather != nullptr) options_.gather->finish();
    state.counters["compute"] += clock.lap();

    // A rank with no batches left must still join the other ranks' gathers.
    const bool asks = options_.gather != nullptr && left > 1;
    if (!(asks ? world_->any(has_batch) : has_batch)) return;
  }
}

DDPSTREAM_INLINE Output Trainer::forward(detail::ErasedEpoch& epoch) const {
  const Autocast autocast{world_->device(), options_.precision};
  return epoch.forward();
}

DDPSTREAM_INLINE EpochReport Trainer::report_epoch(const ErasedPipeline& train,
                                                   const detail::RunState& state) const {
  EpochReport report{.epoch = state.position.epoch};
  detail::add_scores(report, "train_", state.tally.finish(*world_));
  if (report["train_samples"] == 0) detail::Preflight::no_samples("training");
  const Index copies = train.ranked ? 1 : world_->size();
  report.scores["global_batch"] = static_cast<double>(train.plan.global_batch() * copies) *
                                  static_cast<double>(options_.accumulate);
  report.scores["steps"] = static_cast<double>(state.step);
  report.scores["lr"] = optimizer_->param_groups().front().options().get_lr();
  if (options_.audit) {
    std::optional<Index> expected;
    if (train.indexed && !train.plan.skips) expected = state.position.consumed * copies;
    detail::audit_epoch(*world_, *model_, report, expected);
  }
  return report;
}

DDPSTREAM_INLINE Scores Trainer::evaluate_erased(const ErasedPipeline& valid) {
  detail::require_own_shard(valid, *world_);
  return totals(score(valid, [] { return false; }));
}

DDPSTREAM_INLINE Tally Trainer::score(const ErasedPipeline& valid,
                                      const std::function<bool()>& stop_requested) {
  model_->eval();
  const at::NoGradGuard no_grad;
  Tally tally{options_.metrics};
  if (valid.ranked || world_->is_leader()) {
    for (const auto epoch = valid.open({}); epoch->has_batch(); epoch->drop_batch()) {
      if (const Index samples = epoch->take(); samples > 0) tally.add(forward(*epoch), samples);
      if (stop_requested()) break;
    }
  }
  if (options_.gather != nullptr) options_.gather->finish();
  return tally;
}

DDPSTREAM_INLINE Scores Trainer::totals(const Tally& tally) const {
  Scores scores = tally.finish(*world_);
  if (scores["samples"] == 0) detail::Preflight::no_samples("validation");
  return scores;
}

}  // namespace ddpstream
