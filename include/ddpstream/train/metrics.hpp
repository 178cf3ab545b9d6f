#pragma once

#include <functional>
#include <string>
#include <utility>

#include <ATen/ATen.h>

#include "ddpstream/core/error.hpp"

namespace ddpstream {

/// A score that is exact over all batches and ranks, because it is computed once, from totals.
struct Metric {
  std::string name;

  /// Turns a batch into a matrix, [rows, columns]. With weights there must be one row per target.
  /// If `summed`, each row is multiplied by its weight; otherwise the weight is appended as a last
  /// column.
  std::function<at::Tensor(const at::Tensor& prediction, const at::Tensor& target)> collect;

  /// Turns the rows of the whole epoch, as float64 on the CPU, into the score.
  std::function<double(const at::Tensor& rows)> finish;

  /// Whether `finish` needs only the sum of the rows, as one row. If not, every row is kept and
  /// sent to every rank, and the trainer computes the metric for validation only.
  bool summed = true;
};

/// Binary metrics take probabilities, of which those above 0.5 count as positive, and targets of 0
/// or 1. As in scikit-learn, a ratio with a zero denominator is 0.
namespace metrics {

/// A metric of your own that is the mean of the values that `score(prediction, target)` returns.
template <class Score>
Metric mean(std::string name, Score score) {
  const auto collect = [score](const at::Tensor& prediction, const at::Tensor& target) {
    const at::Tensor values = score(prediction, target).reshape({-1}).to(at::kDouble);
    return at::stack({values, at::ones_like(values)}, 1);
  };
  const auto finish = [](const at::Tensor& rows) {
    return (rows[0][0] / rows[0][1]).item<double>();
  };
  return {.name = std::move(name), .collect = collect, .finish = finish};
}

/// Binary, or with predictions of [samples, classes] and targets that are class numbers.
Metric accuracy();

Metric precision();

Metric recall();

Metric f1();

/// The chance that a positive scores above a negative, with ties as half. NaN with one class only.
/// It keeps 16 bytes for each sample.
Metric auroc();

Metric mae();

Metric rmse();

}  // namespace metrics
}  // namespace ddpstream

#ifndef DDPSTREAM_COMPILED
#include "ddpstream/train/impl/metrics.hpp"
#endif
