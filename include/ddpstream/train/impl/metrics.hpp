#pragma once

#include <cmath>
#include <limits>
#include <string>
#include <utility>

#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/train/metrics.hpp"  // NOLINT(*-include-cycle)

namespace ddpstream {
namespace detail {

/// Stacks predictions and targets as [values, 2]. It never broadcasts, which would hide mistakes.
inline at::Tensor paired(const at::Tensor& prediction, const at::Tensor& target) {
  if (prediction.numel() != target.numel()) {
    fail({"a metric got predictions of shape ", c10::str(prediction.sizes()),
          " and targets of shape ", c10::str(target.sizes()),
          "; give it one prediction for each target"});
  }
  return at::stack({prediction.reshape({-1}).to(at::kDouble), target.reshape({-1}).to(at::kDouble)},
                   1);
}

inline void require_binary(bool is_binary) {
  if (!is_binary) fail({"a binary metric got a target other than 0 or 1; use a regression metric"});
}

/// Flags values outside [0, 1], since thresholding logits would give a plausible but wrong score.
inline at::Tensor out_of_range(const at::Tensor& prediction) {
  return (prediction < 0) | (prediction > 1);
}

inline void require_probabilities(double out_of_range) {
  if (out_of_range > 0)
    fail({"a binary metric got a prediction outside 0 to 1; apply a sigmoid first"});
}

struct Confusion {
  double true_positives;
  double predicted;
  double actual;
};

inline Metric binary_metric(std::string name, double (*score)(Confusion)) {
  const auto collect = [](const at::Tensor& prediction, const at::Tensor& target) {
    const auto columns = paired(prediction, target).unbind(1);
    const at::Tensor predicted = columns[0] > 0.5;
    const at::Tensor actual = columns[1] == 1;
    return at::stack({predicted & actual, predicted, actual, ~actual & (columns[1] != 0),
                      out_of_range(columns[0])},
                     1);
  };
  const auto finish = [score](const at::Tensor& rows) {
    const auto sums = rows.accessor<double, 2>()[0];
    require_binary(sums[3] == 0);
    require_probabilities(sums[4]);
    return score({.true_positives = sums[0], .predicted = sums[1], .actual = sums[2]});
  };
  return {.name = std::move(name), .collect = collect, .finish = finish};
}

inline double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

}  // namespace detail

namespace metrics {

DDPSTREAM_INLINE Metric accuracy() {
  const auto collect = [](const at::Tensor& prediction, const at::Tensor& target) {
    const bool classes = prediction.numel() != target.numel() && prediction.dim() > 1;
    const auto columns =
        detail::paired(classes ? prediction.argmax(-1) : prediction, target).unbind(1);
    const at::Tensor right = (classes ? columns[0] : columns[0] > 0.5) == columns[1];
    const at::Tensor all = at::ones_like(right);
    if (classes) return at::stack({right, all, ~all, ~all}, 1);
    return at::stack(
        {right, all, (columns[1] != 0) & (columns[1] != 1), detail::out_of_range(columns[0])}, 1);
  };
  const auto finish = [](const at::Tensor& rows) {
    const auto sums = rows.accessor<double, 2>()[0];
    detail::require_binary(sums[2] == 0);
    detail::require_probabilities(sums[3]);
    return sums[0] / sums[1];
  };
  return {.name = "accuracy", .collect = collect, .finish = finish};
}

DDPSTREAM_INLINE Metric precision() {
  return detail::binary_metric("precision", [](detail::Confusion c) {
    return detail::ratio(c.true_positives, c.predicted);
  });
}

DDPSTREAM_INLINE Metric recall() {
  return detail::binary_metric(
      "recall", [](detail::Confusion c) { return detail::ratio(c.true_positives, c.actual); });
}

DDPSTREAM_INLINE Metric f1() {
  return detail::binary_metric("f1", [](detail::Confusion c) {
    return detail::ratio(2 * c.true_positives, c.predicted + c.actual);
  });
}

DDPSTREAM_INLINE Metric auroc() {
  const auto finish = [](const at::Tensor& rows) {
    const at::Tensor sorted = rows.index_select(0, rows.select(1, 0).argsort());
    const auto samples = sorted.accessor<double, 2>();
    double negatives = 0;
    double positives = 0;
    double wins = 0;
    for (Index first = 0, next = 0; first < samples.size(0); first = next) {
      if (std::isnan(samples[first][0])) return std::numeric_limits<double>::quiet_NaN();
      double tied_positives = 0;
      double tied_negatives = 0;
      for (; next < samples.size(0) && samples[next][0] == samples[first][0]; ++next) {
        detail::require_binary(samples[next][1] == 0 || samples[next][1] == 1);
        (samples[next][1] == 1 ? tied_positives : tied_negatives) +=
            samples.size(1) > 2 ? samples[next][2] : 1;
      }

      wins += tied_positives * (negatives + (tied_negatives / 2));
      positives += tied_positives;
      negatives += tied_negatives;
    }
    const double pairs = positives * negatives;
    return pairs > 0 ? wins / pairs : std::numeric_limits<double>::quiet_NaN();
  };
  return {.name = "auroc", .collect = detail::paired, .finish = finish, .summed = false};
}

DDPSTREAM_INLINE Metric mae() {
  return mean("mae", [](const at::Tensor& prediction, const at::Tensor& target) {
    return detail::paired(prediction, target).diff().abs();
  });
}

DDPSTREAM_INLINE Metric rmse() {
  Metric metric = mean("rmse", [](const at::Tensor& prediction, const at::Tensor& target) {
    return detail::paired(prediction, target).diff().square();
  });
  metric.finish = [mse = metric.finish](const at::Tensor& rows) { return std::sqrt(mse(rows)); };
  return metric;
}

}  // namespace metrics
}  // namespace ddpstream
