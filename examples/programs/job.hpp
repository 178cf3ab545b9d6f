#pragma once

#include <algorithm>
#include <iostream>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <utility>

#include "column_model.hpp"
#include "train_flags.hpp"

/// The model of ddpstream-train, its optimizer and its batches, on one rank.
class Job {
 public:
  /// `start` has the first weights, if they are not to be random.
  Job(const TrainFlags& flags, const ds::World& world, std::optional<ds::Checkpoint> start,
      ModelSpec spec, ds::Normalization measured)
      : flags_{&flags},
        world_{&world},
        start_{std::move(start)},
        spec_{std::move(spec)},
        measured_{std::move(measured)} {}

  /// Trains on the samples of `train`, and validates on those of `valid` if it is given.
  template <class Samples>
  void fit(const Samples& train, const auto&... valid) const {
    torch::manual_seed(flags_->seed);
    auto model = model_for(train, spec_, flags_->dropout, measured_);
    if (start_) start_->restore("model", model);
    model.to(world_->device());
    torch::optim::Adam adam{model.parameters(), torch::optim::AdamOptions{flags_->lr}.weight_decay(
                                                    flags_->weight_decay)};
    ds::FitOptions fit = options();
    // A key that hardly varied in training has a tiny scale, and would swamp the validation loss.
    if (!spec_.scale.empty() && sizeof...(valid) > 0) fit.monitor = "val_mae";
    const auto tensors = [&](const Samples& samples, const char* role) {
      const auto check = [this, &model, role](auto batch) {
        this->refuse_unfit(model, batch, role);
        return batch;
      };
      // Shuffled, ranks read different blocks of the validation data too, and not each all of them.
      return flags_->tensors(samples | flags_->shuffle(), world_->shard(), fit.normalization) |
             ds::Map{check} | ds::ToDevice{world_->device()};
    };
    ds::Trainer trainer{*world_, model, adam, fit};
    const auto step = [&](const auto& batch) { return model.scored(batch, model.forward(batch)); };
    ds::EpochReport last =
        trainer.fit(tensors(train, "training"), tensors(valid, "validation")..., step).back();

    if constexpr (!is_plain<Samples>) {
      if (!spec_.binary() && flags_->horizon > 0) {
        const auto naive = [&](const auto& batch) { return last_values(model, batch); };
        const Samples& scored = std::get<sizeof...(valid)>(std::tie(train, valid...));
        compare(last, sizeof...(valid) > 0 ? "val_" : "train_",
                trainer.evaluate(tensors(scored, "validation"), naive));
      }
    }
    if (!world_->is_leader()) return;
    if (const std::string& weight = flags_->columns.weight; !weight.empty()) {
      std::cerr << "the losses and all scores are weighted by \"" << weight << "\"\n";
      last.scores["weighted"] = 1;
    }
    std::cout << last.to_json() << '\n';
  }

 private:
  [[nodiscard]] ds::FitOptions options() const {
    namespace metrics = ds::metrics;
    ds::FitOptions options = flags_->fit;
    options.epochs = flags_->epochs;
    options.seed = flags_->seed;
    options.metadata = spec_.to_metadata();
    options.normalization = measured_;
    if (!flags_->normalize) options.normalization.features.clear();
    options.metrics = {metrics::rmse(), metrics::mae()};
    if (spec_.binary()) options.metrics = {metrics::accuracy(), metrics::f1(), metrics::auroc()};
    return options;
  }

  /// On the host, so that no step has to wait for the answer.
  void refuse_unfit(const auto& model, const auto& batch, const std::string& role) const {
    const torch::Tensor& y = batch.y;
    const std::span labels{y.data_ptr<float>(), static_cast<std::size_t>(y.numel())};
    if (spec_.binary() &&
        !std::ranges::all_of(labels, [](float value) { return value == 0 || value == 1; })) {
      throw ds::Error{"the label \"" + flags_->table.label +
                      "\" has values other than 0 and 1 in the " + role +
                      " data; fix them, or use --task regression"};
    }
    if constexpr (requires { batch.lists; }) {
      for (const std::string& name : spec_.features) {
        if (batch.text.contains(name))
          throw ds::Error{"this model cannot read the text in \"" + name +
                          "\"; name the column as categorical, or drop it"};
        if (batch.lists.contains(name) && !spec_.is_categorical(name))
          throw ds::Error{"this model cannot read the lists in \"" + name +
                          "\"; name the column as categorical, or drop it"};
      }
    }
    // The model may get over one in validation, but no gradient does.
    if (role != "training") return;
    if (const auto infinity = model.infinity_in(batch)) throw ds::Error{*infinity};
  }

  /// Predicts each label's latest value in the window, or its mean where there is none.
  static ds::Output last_values(const auto& model, const auto& batch) {
    const torch::Tensor& y = batch.y;
    const ds::Index labels = y.size(-1);
    const torch::Tensor last = torch::empty({y.size(0), 1, labels});
    for (auto* value = last.data_ptr<float>(); const auto& window : batch.windows) {
      for (ds::Index i = 0; i < labels; ++i)
        *value++ = last_value(window, static_cast<std::size_t>(i));
    }
    ds::Output output = model.scored(batch, torch::zeros_like(y));
    const torch::Tensor all =
        last.expand({-1, y[0].numel() / labels, -1}).reshape_as(output.prediction).to(y.device());
    output.prediction = torch::where(all.isnan(), output.prediction, all);
    return output;
  }

  void compare(ds::EpochReport& report, const std::string& side, const ds::Scores& naive) const {
    for (const char* metric : {"mae", "rmse"})
      report.scores[side + "last_value_" + metric] = naive.at(metric);
    if (!world_->is_leader()) return;
    std::cerr << "the last epoch's " << side << "mae is " << report[side + "mae"]
              << ", and repeating the last value gives " << naive.at("mae") << '\n';
    const std::string& label =
        spec_.has_roles() ? spec_.columns.labels.front() : flags_->table.label;
    if (naive.at("mae") < report[side + "mae"] && !std::ranges::contains(spec_.features, label))
      std::cerr << "the model does not see the past of \"" << label << "\"; add it to --features\n";
  }

  const TrainFlags* flags_;
  const ds::World* world_;
  std::optional<ds::Checkpoint> start_;
  ModelSpec spec_;
  ds::Normalization measured_;
};
