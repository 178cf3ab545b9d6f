#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include <ATen/ATen.h>

#include "ddpstream/ddp/world.hpp"
#include "ddpstream/train/metrics.hpp"

namespace ddpstream {

/// A model's output for one batch. A step function may return just the loss.
struct Output {
  // NOLINTNEXTLINE(google-explicit-constructor)
  Output(at::Tensor mean_loss, at::Tensor predicted = {}, at::Tensor actual = {})
      : loss{std::move(mean_loss)}, prediction{std::move(predicted)}, target{std::move(actual)} {}

  /// From a loss and a weight for each target, such as a `ColumnBatch`'s `y_weight()`. A target of
  /// weight 0 is ignored, even if its loss is NaN.
  static Output weighted(const at::Tensor& losses, const at::Tensor& weights,
                         at::Tensor predicted = {}, at::Tensor actual = {});

  at::Tensor loss;        ///< The mean over the batch.
  at::Tensor prediction;  ///< For the metrics.
  at::Tensor target;
  at::Tensor weights{};  ///< One for each target, if the mean is weighted.
};

using Scores = std::map<std::string, double>;

/// Accumulates one rank's loss and metrics, and reduces them over all ranks at the end of an epoch.
class Tally {
 public:
  explicit Tally(std::vector<Metric> metrics = {});

  void add(const Output& output, Index samples);

  /// `samples`, the mean `loss` and each metric over all ranks, with the same bits on each. All
  /// ranks must call it. Without samples the scores are NaN.
  [[nodiscard]] Scores finish(const World& world) const;

  /// What has been added so far, for a checkpoint.
  [[nodiscard]] c10::IValue state() const;

  /// Adds the `state` of another tally.
  void merge(const c10::IValue& state);

 private:
  void keep(const std::string& name, const at::Tensor& rows, bool summed);

  [[nodiscard]] at::Tensor joined(const std::string& name) const;

  std::vector<Metric> metrics_;
  std::map<std::string, std::vector<at::Tensor>> rows_;
};

}  // namespace ddpstream

#ifndef DDPSTREAM_COMPILED
#include "ddpstream/train/impl/tally.hpp"
#endif
