#pragma once

#include <algorithm>
#include <ranges>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include <ATen/ATen.h>

#include "ddpstream/train/checkpoint.hpp"
#include "ddpstream/train/epoch_report.hpp"

// Stores the epoch reports in a checkpoint. They are a few tensors, and not one object per number,
// so that saving stays fast in a long run.
namespace ddpstream::detail {

/// One pair for each run of epochs with the same score names and world size: a dict of scores, each
/// [epochs], and the ranks' sample counts, [epochs, ranks].
inline c10::IValue stored_history(std::span<const EpochReport> history) {
  const auto differ = [](const EpochReport& a, const EpochReport& b) {
    return a.rank_samples.size() != b.rank_samples.size() ||
           !std::ranges::equal(a.scores | std::views::keys, b.scores | std::views::keys);
  };
  std::vector<c10::IValue> segments;
  while (!history.empty()) {
    const Index epochs = std::min(std::ranges::adjacent_find(history, differ) - history.begin() + 1,
                                  length(history));
    std::vector<std::vector<double>> columns(history.front().scores.size());
    std::vector<Index> samples;
    for (const EpochReport& report : history.first(to_size(epochs))) {
      for (auto column = columns.begin(); const double score : report.scores | std::views::values) {
        (column++)->push_back(score);
      }
      samples.append_range(report.rank_samples);
    }
    auto scores = make_dict();
    for (auto column = columns.begin();
         const auto& name : history.front().scores | std::views::keys) {
      scores.insert(name, at::tensor(*column++, at::kDouble));
    }
    segments.emplace_back(std::tuple{scores, at::tensor(samples, at::kLong).view({epochs, -1})});
    history = history.subspan(to_size(epochs));
  }
  return c10::ivalue::Tuple::create(std::move(segments));
}

/// Also reads format 1, which has one pair per epoch: a dict of numbers, and a tensor of [ranks].
inline std::vector<EpochReport> restored_history(const c10::IValue& stored) {
  std::vector<EpochReport> history;
  for (const c10::IValue& segment : stored.toTupleRef().elements()) {
    const auto& parts = segment.toTupleRef().elements();
    const at::Tensor samples = at::atleast_2d(parts[1].toTensor());
    for (Index epoch = 0; epoch < samples.size(0); ++epoch) {
      const Index* first = samples[epoch].data_ptr<Index>();
      EpochReport report{.epoch = length(history),
                         .rank_samples = {first, first + samples.size(1)}};
      for (const auto& score : parts[0].toGenericDict()) {
        const c10::IValue& value = score.value();
        report.scores[score.key().toStringRef()] =
            value.isTensor() ? value.toTensor()[epoch].item<double>() : value.toDouble();
      }
      history.push_back(std::move(report));
    }
  }
  return history;
}

}  // namespace ddpstream::detail
