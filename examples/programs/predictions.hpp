#pragma once

#include <iostream>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include <torch/torch.h>

#include "model_spec.hpp"
#include "window_file.hpp"

/// Takes the outputs of all ranks, step by step, and writes them in the order of the samples.
template <class Samples>
class Predictions {
 public:
  Predictions(const Samples& samples, WindowFile& file, const ModelSpec& spec)
      : epoch_{(samples | ds::Replicated{}).epoch(0)},
        next_{epoch_.begin()},
        file_{&file},
        spec_{&spec} {}

  /// `outputs` is [ranks, batch, targets, labels], for `count` samples in all. Ranks take the
  /// samples in turn.
  void add(const torch::Tensor& outputs, ds::Index count) {
    const ds::Index ranks = outputs.size(0);
    const auto output = outputs.accessor<float, 4>();
    for (ds::Index i = 0; i < count; ++i, ++next_) {
      const auto values = output[samples_++ % ranks][i / ranks];
      const auto& sample = *next_;
      if (const ds::Key key{sample.key()}; std::exchange(last_key_, key) != key) ++keys_;
      for (ds::Index target = 0; target < values.size(0); ++target)
        write(sample, target, {values[target].data(), static_cast<std::size_t>(values.size(1))});
    }
  }

  void finish() {
    if (written_ == 0) throw ds::Error{"there is nothing to predict: " + lacking()};
    file_->close();
  }

  void report(ds::Index groups, bool chosen_by_time) const {
    if (unplanned_ > 0) std::cerr << lacking() << '\n';
    if (groups > keys_ && spec_->has_roles() && !chosen_by_time)
      std::cerr << groups - keys_ << " keys got no prediction; --min-window 0 takes any history\n";
    std::cout << R"({"predictions": )" << written_;
    if (!is_plain<Samples>) std::cout << R"(, "keys_too_short": )" << groups - keys_;
    if (spec_->reads_target_rows()) std::cout << R"(, "targets_without_row": )" << unplanned_;
    std::cout << "}\n";
  }

 private:
  [[nodiscard]] std::string lacking() const {
    const std::string known = CLI::detail::join(spec_->columns.future_features, ", ");
    return std::to_string(unplanned_) +
           " targets are left out, as the table has no row for them, such as after " +
           first_unplanned_ + "; add rows with their key" +
           (known.empty() ? " and time, or train with --every" : ", time and " + known);
  }

  template <class Sample>
  void write(const Sample& sample, [[maybe_unused]] ds::Index target,
             std::span<const float> values) {
    WindowFile::Extras extras;
    if constexpr (std::same_as<Sample, ds::ColumnWindow>) {
      if (spec_->reads_target_rows() && !has_target_row(sample, target)) {
        // The model would take its known columns for zeros.
        if (unplanned_++ == 0) first_unplanned_ = name_of(sample);
        return;
      }
      extras.target_time = sample.known_target_time(target);
    }
    for (std::size_t i = 0; i < values.size(); ++i, ++written_) {
      if (spec_->has_roles()) extras.label = spec_->columns.labels[i];
      file_->add(extras, sample, values.subspan(i, 1));
    }
  }

  decltype((std::declval<Samples>() | ds::Replicated{}).epoch(0)) epoch_;
  decltype(epoch_.begin()) next_;
  WindowFile* file_;
  const ModelSpec* spec_;
  std::optional<ds::Key> last_key_;
  ds::Index samples_ = 0;
  ds::Index keys_ = 0;
  ds::Index written_ = 0;
  ds::Index unplanned_ = 0;
  std::string first_unplanned_;
};
