#pragma once

#include <set>
#include <string>
#include <typeinfo>

#include "ddpstream/train/audit.hpp"
#include "ddpstream/train/detail/feed.hpp"
#include "ddpstream/train/fit_options.hpp"

// What the trainer checks before its first step.
namespace ddpstream::detail {

inline FitOptions checked_options(FitOptions options, at::Device device) {
  at_least(1, "the number of epochs", options.epochs);
  at_least(1, "the number of batches to accumulate", options.accumulate);
  at_least(0, "the patience for the learning rate", options.lr_patience);
  at_least(0, "the patience for stopping", options.stop_patience);
  at_least(0, "the steps between checkpoints", options.checkpoint_every);
  const bool shrinks = options.lr_factor > 0 && options.lr_factor <= 1;
  if (!shrinks) fail({"the factor on the learning rate must be above 0 and at most 1"});
  if (options.out.empty() &&
      (options.resume || options.keep_checkpoints || options.checkpoint_every > 0)) {
    fail({"checkpoints and resuming need an output folder; give one"});
  }
  options.run_ahead = options.run_ahead.value_or(device.is_cuda());
  return options;
}

inline void require_own_shard(const ErasedPipeline& erased, const World& world) {
  const Shard shard = erased.plan.shard;
  if (!erased.ranked || shard == world.shard()) return;
  fail({"the ", erased.role, " pipeline is sharded as rank ", shard.rank(), " of ",
        shard.world_size(), ", but this is rank ", world.rank(), " of ", world.size(),
        "; use RankShard<>{}, or give it world.shard()"});
}

class Preflight {
 public:
  Preflight(const World& world, const torch::nn::Module& model,
            const torch::optim::Optimizer& optimizer, const FitOptions& options)
      : world_{&world}, options_{&options}, identity_{identity_of(model)} {
    require_owned(model, optimizer);
    identity_.insert(options.metadata.begin(), options.metadata.end());
    identity_["seed"] = std::to_string(options.seed);
    identity_["optimizer"] = c10::demangle(typeid(optimizer).name());
    if (options.normalization != Normalization{}) {
      identity_["normalisation"] =
          join({"hash ", digest(moments_tensor(options.normalization)).hash >> 32U});
    }

    for (const auto& group : optimizer.param_groups()) {
      settings_["learning rate"] += exact_text(group.options().get_lr()) + " ";
    }
    settings_["learning rate"].pop_back();
    for (const Metric& metric : options.metrics) settings_["metric " + metric.name] = "computed";
    settings_["epochs"] = std::to_string(options.epochs);
    settings_["batches in a step"] = std::to_string(options.accumulate);
    settings_["bucket size"] = std::to_string(options.bucket_bytes);
    settings_["running ahead"] = options.run_ahead == true ? "yes" : "no";
    settings_["clip"] = exact_text(options.clip);
    settings_["precision"] =
        std::array{"fp32", "bf16", "fp16"}.at(static_cast<std::size_t>(options.precision));
    identity_["monitor"] = join({options.monitor, options.maximize ? " (highest)" : " (lowest)"});
    settings_["patience"] = join({options.lr_patience, " and ", options.stop_patience});
    settings_["checkpoints"] =
        options.out.empty() ? "" : join({"every ", options.checkpoint_every});
    settings_["resuming"] = options.resume ? "yes" : "no";
  }

  void add(const ErasedPipeline& erased) {
    const std::string& role = erased.role;
    require_own_shard(erased, *world_);
    identity_.merge(erased.identity());
    Description own = erased.description();
    // Run the data checks now, while a failure still reaches all ranks.
    for (const auto& table : own.tables) table()->require_clean();
    settings_[role + " details"] = own.identity().parts().at("details");
    for (const auto& [name, part] : own.named_parts) settings_[join({role, " ", name})] = part;
    if (own.columns) add_columns(own.columns());
    own.columns = {};
    data_.append(own);
    if (identity_.contains(role + " samples") && identity_[role + " samples"] == "0")
      no_samples(role);
    const Plan& plan = erased.plan;
    settings_[role + " batch"] =
        join({plan.global_batch(), " over all ranks", plan.drop_last ? " with drop_last" : ""});
    settings_[role + " lanes"] = std::to_string(plan.lanes_or_default());
    settings_[role + " step limit"] =
        plan.max_steps == Plan::unlimited ? "" : std::to_string(plan.max_steps);
  }

  /// Checks that the ranks agree, and returns the identity that a checkpoint must match.
  [[nodiscard]] Metadata finish() {
    check_monitor();
    settings_.insert(identity_.begin(), identity_.end());
    if (options_->audit) require_agreement(*world_, settings_);
    return identity_;
  }

  [[nodiscard]] const Description& data() const { return data_; }
  [[nodiscard]] const std::set<std::string>& warnings() const { return warnings_; }

  [[noreturn]] static void no_samples(const std::string& role) {
    fail({"the ", role, " data has no samples; check its source, filters and split"});
  }

 private:
  static void require_owned(const torch::nn::Module& model,
                            const torch::optim::Optimizer& optimizer) {
    std::set<const c10::TensorImpl*> owned;
    for (const at::Tensor& parameter : model.parameters())
      owned.insert(parameter.unsafeGetTensorImpl());
    for (const auto& group : optimizer.param_groups()) {
      for (const at::Tensor& parameter : group.params()) {
        if (owned.contains(parameter.unsafeGetTensorImpl())) continue;
        fail({"the optimizer has a parameter of shape ", c10::str(parameter.sizes()),
              " that the model lacks, ",
              "so it would be neither shared nor saved; register it with the model"});
      }
    }
  }

  /// The run stores the first vocabulary that it is given, which is the training pipeline's.
  void add_columns(const ColumnSummary& columns) {
    for (const auto& [column, count] : columns.unknown) {
      warnings_.insert(
          join({"column \"", column, "\" has ", count,
                " values that the vocabulary of the training rows lacks, which get code 0"}));
    }
    if (!data_.columns) {
      identity_["vocabulary"] = join({"hash ", hash_bytes(columns.vocabulary.to_string()) >> 32U});
      data_.columns = [columns] { return columns; };
    } else if (data_.columns().vocabulary.to_string() != columns.vocabulary.to_string()) {
      fail(
          {"the validation data has other codes or scales than the training data; open ",
           "its table like(training), or give its Columns the vocabulary of columns_of(training)"});
    }
  }

  /// Reports a misspelt `monitor` now, and not at the end of the first epoch.
  void check_monitor() const {
    const bool validates = identity_.contains("validation stages");
    EpochReport known{.scores = {{"train_loss", 0}}};
    if (validates) known.scores["val_loss"] = 0;
    for (const Metric& metric : options_->metrics) {
      if (metric.summed) known.scores["train_" + metric.name] = 0;
      if (validates) known.scores["val_" + metric.name] = 0;
    }
    if (!options_->monitor.empty()) static_cast<void>(known[options_->monitor]);
  }

  const World* world_;
  const FitOptions* options_;
  Description data_;
  std::set<std::string> warnings_;  // Training and validation often repeat each other's.
  Metadata identity_;  // Must be equal on all ranks, and unchanged when the run resumes.
  Metadata settings_;  // Must be equal on all ranks, but may change when the run resumes.
};

}  // namespace ddpstream::detail
