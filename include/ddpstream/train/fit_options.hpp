#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ddpstream/core/normalization.hpp"
#include "ddpstream/ddp/gather.hpp"
#include "ddpstream/ddp/precision.hpp"
#include "ddpstream/ddp/synced_optimizer.hpp"
#include "ddpstream/train/checkpoint.hpp"
#include "ddpstream/train/epoch_report.hpp"
#include "ddpstream/train/metrics.hpp"

namespace ddpstream {

struct FitOptions {
  Index epochs = 1;

  /// Each rank's LibTorch generators are seeded from this and its rank, so dropout differs.
  std::uint64_t seed = 0;

  Index accumulate = 1;  ///< The batches in one optimizer step.
  double clip = 0;       ///< The largest gradient norm, or 0 for no limit.
  Precision precision = Precision::fp32;
  Index bucket_bytes = SyncOptions{}.bucket_bytes;  ///< The gradients in one all-reduce.
  /// Whether the host runs ahead of the device, as in `SyncedOptimizer::step_ahead`. The default is
  /// true on a GPU. It is ignored for a stream and for fp16.
  std::optional<bool> run_ahead{};
  const Gather* gather = nullptr;  ///< The `Gather` that the step function uses, if any.

  std::vector<Metric> metrics{};

  /// The score that picks the best checkpoint and that `lr_patience` and `stop_patience` watch. The
  /// default is `val_loss`, or `train_loss` without validation.
  std::string monitor{};
  bool maximize = false;

  /// Multiplies the learning rate by `lr_factor` after this many epochs without a new best, and
  /// again after as many more. 0 for never.
  Index lr_patience = 0;
  double lr_factor = 0.1;

  /// A further factor on the learning rate at each step, counted from 0 over all epochs.
  std::function<double(Index step)> lr_schedule{};

  Index stop_patience = 0;  ///< Stops after this many epochs without a new best. 0 for never.

  /// The folder for `last.pt`, `best.pt`, `metrics.jsonl` and TensorBoard's events, on a disk or
  /// at `s3://`. Only the leader needs to reach it. If it is empty, nothing is written.
  std::filesystem::path out{};
  Index checkpoint_every = 0;     ///< In steps. `last.pt` is also written after every epoch.
  bool keep_checkpoints = false;  ///< Also keeps each as `epoch-N.pt` or `step-N.pt`.
  bool resume = false;            ///< Resumes from `last.pt`, if that exists.

  /// Stored in checkpoints for prediction. A run resumes only with the same metadata.
  Metadata metadata{};
  Normalization normalization{};

  bool audit = true;     ///< Whether to check that the ranks agree, and get different batches.
  bool verbose = false;  ///< Whether the leader shows progress and each epoch's summary on stderr.

  /// Called on every rank after each epoch has been saved.
  std::function<void(const EpochReport&)> on_epoch{};
};

}  // namespace ddpstream
