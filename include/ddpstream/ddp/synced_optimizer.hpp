#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <torch/nn/module.h>
#include <torch/optim/optimizer.h>

#include "ddpstream/cuda/copies.hpp"
#include "ddpstream/ddp/precision.hpp"
#include "ddpstream/ddp/world.hpp"

namespace ddpstream {
namespace detail {
class Buckets;
}

/// Gives every rank the leader's buffers, such as BatchNorm's running statistics. Each rank updates
/// its own, so call this before validating or saving.
void sync_buffers(const World& world, const torch::nn::Module& model);

/// Gives every rank the leader's parameters and buffers. Call it once, before training.
void sync_weights(const World& world, const torch::nn::Module& model);

struct SyncOptions {
  double clip = 0;  ///< The largest norm of the averaged gradient, or 0 for no limit.
  Precision precision = Precision::fp32;  ///< With fp16 the loss is scaled.
  Index bucket_bytes = Index{25} << 20;   ///< The size of one all-reduce, equal on all ranks.
};

/// Flags that are reduced with the gradients, so that the ranks agree without another collective.
struct StepFlags {
  bool more = false;  ///< This rank has another batch.
  bool stop = false;  ///< This rank wants the job to stop.
};

/// What one step did. All but `sync_seconds` is the same on every rank.
struct StepResult {
  Index samples = 0;        ///< Over all ranks. If 0, nothing was updated.
  double loss = 0;          ///< The mean over those samples.
  bool skipped = false;     ///< An fp16 gradient overflowed on some rank, so nothing was updated.
  StepFlags any;            ///< Whether any rank raised each flag.
  double sync_seconds = 0;  ///< This rank's time in the all-reduce, waiting for others included.
};

/// Makes an optimizer's step on W ranks equal to one process's step on the concatenated batches.
///
/// Gradients are weighted by sample count or by weight, so batches may differ in size. Every rank
/// calls `step` equally often, after any number of calls to `backward`: several to accumulate, and
/// none for an empty batch or an exhausted stream. With two optimizers, wrap each.
class SyncedOptimizer {
 public:
  /// `world` and `optimizer` must outlive it.
  SyncedOptimizer(const World& world, torch::optim::Optimizer& optimizer, SyncOptions options = {});

  SyncedOptimizer(const SyncedOptimizer&) = delete;
  SyncedOptimizer(SyncedOptimizer&& other) noexcept;
  SyncedOptimizer& operator=(const SyncedOptimizer&) = delete;
  SyncedOptimizer& operator=(SyncedOptimizer&& other) noexcept;
  ~SyncedOptimizer();

  /// Adds the gradient of `loss`, a mean over `samples`, to this optimizer's parameters only.
  /// If that mean is weighted, give the sum of its `weights`, or the weights themselves.
  void backward(const at::Tensor& loss, Index samples, const at::Tensor& weights = {});

  /// `backward` for a step's last batch. It overlaps the all-reduce with the backward pass, so
  /// there must be no other collective from here to `step`, not even a `Gather`.
  void last_backward(const at::Tensor& loss, Index samples, const at::Tensor& weights = {});

  /// Averages the gradients, clips them and updates the parameters. A parameter that no rank used
  /// is left alone, as in a single process. The gradients stay until the next step begins. A loss
  /// or gradient that is not finite throws on every rank, before any update.
  StepResult step(StepFlags flags = {});

  /// `step` without waiting for the GPU, so it returns the previous step's result, if any. A step
  /// that is not finite is applied with zero gradients, and the next call throws after making its
  /// own update.
  ///
  /// Only a rank with no batch, or with an unused parameter, waits for the others. It cannot be
  /// used with fp16, which must know whether a step overflowed. Call `settle` before saving.
  StepResult step_ahead(StepFlags flags = {});

  /// Waits for the result of the last `step_ahead`, unless that has been returned already.
  StepResult settle();

  /// Save and restore it with the optimizer.
  [[nodiscard]] LossScale& loss_scale() { return loss_scale_; }

 private:
  /// What `exchange` does with non-finite gradients. `step` keeps them, as it never applies them.
  enum class NonFinite : unsigned char { kept, zeroed };

  /// The layout of a step's report: the gradient norm, then counters summed over the ranks. From
  /// `users` on there is one per parameter, counting the ranks that used it.
  enum Field : unsigned char { norm, loss_sum, weight_sum, count, more, stop, users };

  [[nodiscard]] bool scaled() const { return options_.precision == Precision::fp16; }
  [[nodiscard]] double scale() const { return scaled() ? loss_scale_.value : 1; }

  [[noreturn]] static void fail_not_finite(const char* what);

  /// The first call of a step finds the parameters that are being trained, and clears gradients.
  void begin_step();

  /// Records a batch, and returns its loss as a scaled sum over the samples.
  at::Tensor weigh(const at::Tensor& loss, Index samples, const at::Tensor& weights);

  /// Leaves the clipped mean gradient in the buckets and returns the report, with no host sync.
  at::Tensor exchange(StepFlags flags, NonFinite non_finite);

  [[nodiscard]] std::span<const double> numbers_in(const detail::Download& report) const;

  StepResult read(std::span<const double> numbers);

  void update(std::span<const double> used);

  const World* world_;
  torch::optim::Optimizer* optimizer_;
  SyncOptions options_;
  LossScale loss_scale_;
  std::unique_ptr<detail::Buckets> buckets_;
  std::optional<detail::Download> pending_report_;

  // The state of the current step.
  std::vector<at::Tensor> parameters_;
  std::vector<double> used_;
  at::Tensor loss_sum_;
  at::Tensor weight_sum_;  // Over the weighted batches. Undefined if there are none.
  Index unweighted_ = 0;   // The number of samples in the unweighted batches.
  Index samples_ = 0;
  bool in_step_ = false;
  bool sending_ = false;
};

}  // namespace ddpstream

#ifndef DDPSTREAM_COMPILED
#include "ddpstream/ddp/impl/synced_optimizer.hpp"
#endif
