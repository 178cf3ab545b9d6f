#pragma once

#include <functional>
#include <vector>

#include "ddpstream/ddp/stop_signal.hpp"
#include "ddpstream/ddp/synced_optimizer.hpp"
#include "ddpstream/train/audit.hpp"
#include "ddpstream/train/detail/feed.hpp"
#include "ddpstream/train/fit_options.hpp"
#include "ddpstream/train/interrupted.hpp"
#include "ddpstream/train/plateau.hpp"

namespace ddpstream {
namespace detail {
class RunManager;
class Stopwatch;
struct RunState;
}  // namespace detail

/// Trains one model with one optimizer on all ranks. For anything else, write a loop of your own
/// over the same parts: `SyncedOptimizer`, `Tally`, `Plateau`, `Checkpoint` and `BatchAudit`.
///
/// `step(batch)` runs the model and returns the batch's mean loss, or an `Output` if there are
/// metrics. It is never called with an empty batch. End the pipelines with `ToDevice` for a GPU.
class Trainer {
 public:
  /// The arguments must outlive the trainer, and the model must be on `world.device()`.
  Trainer(const World& world, torch::nn::Module& model, torch::optim::Optimizer& optimizer,
          FitOptions options = {});

  /// Trains from the leader's weights, validates after every epoch, and returns the reports of all
  /// epochs, those before a resume included. With an output folder, SIGTERM makes all ranks save
  /// after the same step and throw `Interrupted`.
  template <class Train, class Valid, class Step>
  std::vector<EpochReport> fit(const Train& train, const Valid& valid, const Step& step) {
    const detail::ErasedPipeline validation = detail::erase_with_identity<false>(valid, step);
    return fit_erased(detail::erase_with_identity<true>(train, step), &validation);
  }

  template <class Train, class Step>
  std::vector<EpochReport> fit(const Train& train, const Step& step) {
    return fit_erased(detail::erase_with_identity<true>(train, step), nullptr);
  }

  /// The scores of epoch 0 of a pipeline, over all ranks and with every sample once. The model is
  /// left in evaluation mode.
  template <class Valid, class Step>
  Scores evaluate(const Valid& valid, const Step& step) {
    return evaluate_erased(detail::erase_pipeline<false>(valid, step));
  }

 private:
  using ErasedPipeline = detail::ErasedPipeline;

  std::vector<EpochReport> fit_erased(const ErasedPipeline& train, const ErasedPipeline* valid);
  Scores evaluate_erased(const ErasedPipeline& valid);

  Tally score(const ErasedPipeline& valid, const std::function<bool()>& stop_requested);
  [[nodiscard]] Scores totals(const Tally& tally) const;

  EpochReport train_epoch(const ErasedPipeline& train, detail::RunManager& run);

  /// Runs forward and backward for the batches of one step, and adds them to `audit` if not null.
  void accumulate(detail::ErasedEpoch& epoch, BatchAudit* audit, detail::RunState& state,
                  detail::Stopwatch& clock);
  Output forward(detail::ErasedEpoch& epoch) const;
  [[nodiscard]] EpochReport report_epoch(const ErasedPipeline& train,
                                         const detail::RunState& state) const;

  const World* world_;
  torch::nn::Module* model_;
  torch::optim::Optimizer* optimizer_;
  FitOptions options_;
  SyncedOptimizer synced_;
};

}  // namespace ddpstream

#ifndef DDPSTREAM_COMPILED
#include "ddpstream/train/impl/trainer.hpp"
#endif
