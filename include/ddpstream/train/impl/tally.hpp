#pragma once

#include <limits>

#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/tensor/detail/archive.hpp"
#include "ddpstream/train/tally.hpp"  // NOLINT(*-include-cycle)

namespace ddpstream {

namespace detail {

/// Multiplies a summed metric's rows by their weights. Other metrics get them as a last column.
inline at::Tensor weighted_rows(const Metric& metric, const at::Tensor& rows,
                                const at::Tensor& weights) {
  if (rows.size(0) != weights.size(0)) {
    fail({"the metric \"", metric.name, "\" has ", rows.size(0), " rows for ", weights.size(0),
          " weights; have it collect one for each"});
  }
  if (metric.summed) return (rows * weights).masked_fill(weights == 0, 0);
  return at::cat({rows, weights}, 1).index({weights.squeeze(1) > 0});
}

}  // namespace detail

DDPSTREAM_INLINE Output Output::weighted(const at::Tensor& losses, const at::Tensor& weights,
                                         at::Tensor predicted, at::Tensor actual) {
  if (losses.numel() != weights.numel()) {
    detail::fail({"there are losses of shape ", c10::str(losses.sizes()), " and weights of shape ",
                  c10::str(weights.sizes()), "; give one loss for each weight"});
  }
  const at::Tensor flat = weights.reshape({-1});
  const at::Tensor total = flat.sum();
  const at::Tensor sum = (losses.reshape({-1}).masked_fill(flat == 0, 0) * flat).sum();
  Output output{sum / total.masked_fill(total == 0, 1), std::move(predicted), std::move(actual)};
  output.weights = weights;
  return output;
}

DDPSTREAM_INLINE Tally::Tally(std::vector<Metric> metrics) : metrics_{std::move(metrics)} {
  for (const Metric& metric : metrics_) {
    if (metric.name == "loss" || metric.name == "samples" ||
        !rows_.try_emplace(metric.name).second) {
      detail::fail({"the metric name \"", metric.name, "\" is taken; choose another"});
    }
  }
}

DDPSTREAM_INLINE void Tally::add(const Output& output, Index samples) {
  if (samples == 0) return;
  if (!output.loss.defined() || output.loss.numel() != 1) {
    detail::fail({"the loss must be one number: the mean over the batch"});
  }
  const at::NoGradGuard no_grad;
  const at::Tensor loss = output.loss.detach().reshape({1, 1}).to(at::kDouble);
  const at::Tensor count = at::full_like(loss, samples);
  const at::Tensor weights =
      output.weights.defined() ? output.weights.reshape({-1, 1}).to(loss.options()) : at::Tensor{};
  const at::Tensor weight = weights.defined() ? weights.sum(0, true) : count;
  keep("loss", at::cat({loss * weight, count, weight}, 1), true);
  for (const Metric& metric : metrics_) {
    if (!output.prediction.defined() || !output.target.defined()) {
      detail::fail({"the metric \"", metric.name, "\" needs predictions; have the step function ",
                    "return Output{loss, prediction, target}"});
    }
    at::Tensor rows = metric.collect(output.prediction.detach(), output.target.detach());
    if (rows.dim() != 2) detail::fail({"the metric \"", metric.name, "\" must collect a matrix"});
    if (weights.defined()) rows = detail::weighted_rows(metric, rows, weights);
    keep(metric.name, rows.to(at::kDouble, false, /*copy=*/!metric.summed), metric.summed);
  }
}

DDPSTREAM_INLINE Scores Tally::finish(const World& world) const {
  Tally all{metrics_};
  for (const auto& bytes : world.all_gather(detail::to_archive(state()))) {
    all.merge(detail::from_archive(bytes));
  }
  const double nan = std::numeric_limits<double>::quiet_NaN();
  const at::Tensor loss = all.joined("loss");
  Scores scores{{"samples", loss.defined() ? loss[0][1].item<double>() : 0}};
  scores["loss"] = loss.defined() ? (loss[0][0] / loss[0][2]).item<double>() : nan;
  for (const Metric& metric : metrics_) {
    const at::Tensor rows = all.joined(metric.name);
    scores[metric.name] = rows.defined() ? metric.finish(rows) : nan;
  }
  return scores;
}

DDPSTREAM_INLINE c10::IValue Tally::state() const {
  c10::Dict<std::string, at::Tensor> state;
  for (const auto& [name, rows] : rows_) {
    if (!rows.empty()) state.insert(name, joined(name));
  }
  return state;
}

DDPSTREAM_INLINE void Tally::merge(const c10::IValue& state) {
  const auto saved = state.toGenericDict();
  if (saved.empty()) return;
  const at::Tensor loss = saved.at("loss").toTensor();
  // An older checkpoint has no sum of weights, so the sample count stands in for it.
  keep("loss", loss.size(1) == 2 ? at::cat({loss, loss.slice(1, 1)}, 1) : loss, true);
  for (const Metric& metric : metrics_) {
    if (!saved.contains(metric.name)) {
      detail::fail({"the epoch began without the metric \"", metric.name, "\"; leave it out"});
    }
    keep(metric.name, saved.at(metric.name).toTensor(), metric.summed);
  }
}

DDPSTREAM_INLINE void Tally::keep(const std::string& name, const at::Tensor& rows, bool summed) {
  std::vector<at::Tensor>& kept = rows_[name];
  if (!summed) return kept.push_back(rows);
  const at::Tensor sum = rows.sum(0, true);
  kept = {kept.empty() ? sum : kept.front().to(sum.device()) + sum};
}

DDPSTREAM_INLINE at::Tensor Tally::joined(const std::string& name) const {
  const auto entry = rows_.find(name);
  if (entry == rows_.end() || entry->second.empty()) return {};
  std::vector<at::Tensor> parts;
  for (const at::Tensor& part : entry->second) parts.push_back(part.cpu());
  return at::cat(parts);
}

}  // namespace ddpstream
