#pragma once

#include <algorithm>
#include <chrono>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "ddpstream/ddp/stop_signal.hpp"
#include "ddpstream/ddp/synced_optimizer.hpp"
#include "ddpstream/train/audit.hpp"
#include "ddpstream/train/detail/console.hpp"
#include "ddpstream/train/detail/preflight.hpp"
#include "ddpstream/train/detail/run_folder.hpp"
#include "ddpstream/train/detail/run_state.hpp"
#include "ddpstream/train/fit_options.hpp"
#include "ddpstream/train/interrupted.hpp"

namespace ddpstream::detail {

/// Manages a training run around its loop: resuming, learning rates, checkpoints and logs. Every
/// rank makes the same calls.
class RunManager {
 public:
  /// Starts or resumes the run. A checkpoint to resume from must have the same `identity`.
  RunManager(const World& world, torch::nn::Module& model, torch::optim::Optimizer& optimizer,
             const FitOptions& options, Metadata identity, const Preflight& preflight,
             SyncedOptimizer& synced)
      : world_{&world},
        model_{&model},
        optimizer_{&optimizer},
        options_{&options},
        identity_{std::move(identity)},
        synced_{&synced},
        console_{options.verbose && world.is_leader()} {
    for (auto& group : optimizer.param_groups()) base_lrs_.push_back(group.options().get_lr());
    console_.say(world.describe());
    for (const std::string& warning : preflight.warnings()) console_.say("warning: " + warning);
    const Description& data = preflight.data();
    if (data.columns) vocabulary_ = data.columns().vocabulary;
    begin_epoch(0);
    sync_weights(world, model);
    seed_generators(world, options.seed, 0);
    if (options.out.empty()) return;
    RunFolder& folder = folder_.emplace(world, options.out, options.resume);
    if (options.resume) resume(folder, data);
    folder.open_logs(state_.history);
    stop_.emplace();
  }

  RunManager(const RunManager&) = delete;
  RunManager(RunManager&&) = delete;
  RunManager& operator=(const RunManager&) = delete;
  RunManager& operator=(RunManager&&) = delete;

  /// Restores the initial learning rates, so that another run can use the optimizer.
  ~RunManager() { scale_learning_rates(1); }

  [[nodiscard]] RunState& state() { return state_; }
  [[nodiscard]] Console& console() { return console_; }
  [[nodiscard]] bool stop_requested() const { return stop_ && stop_->received(); }

  [[nodiscard]] bool finished() const {
    return state_.position.epoch >= options_->epochs || out_of_patience();
  }

  /// Sets the learning rates for the coming step.
  void set_learning_rates() const {
    const double schedule = options_->lr_schedule ? options_->lr_schedule(state_.step) : 1;
    scale_learning_rates(state_.lr_scale * schedule);
  }

  /// If any rank has received SIGTERM, saves a checkpoint and throws on all ranks.
  void stop_if_asked() {
    if (!stop_agreed()) return;
    save({});
    interrupt();
  }

  /// `result` may be the previous step's. `counts` is false if no rank had a sample in this step.
  void end_step(const StepResult& result, bool counts, const Position& position) {
    state_.position = position;
    state_.step += counts ? 1 : 0;
    state_.counters["skipped"] += result.skipped && world_->is_leader() ? 1 : 0;
    const Index every = options_->checkpoint_every;
    const bool due = every > 0 && counts && state_.step % every == 0;
    if (due || result.any.stop) save(kept_as("step-", state_.step));
    if (result.any.stop) interrupt();
  }

  void end_epoch(const EpochReport& report) {
    if (report.scores.contains("val_loss") && !std::isfinite(report["val_loss"])) {
      fail({"the validation loss of epoch ", report.epoch, " is not finite, so the epoch was not ",
            "saved; look for infinite inputs, or lower the learning rate"});
    }
    const std::string usual = report.scores.contains("val_loss") ? "val_loss" : "train_loss";
    const double score = report[options_->monitor.empty() ? usual : options_->monitor];
    std::vector<std::string> copies = kept_as("epoch-", report.epoch);
    if (state_.plateau.observe(options_->maximize ? -score : score)) {
      copies.emplace_back(RunFolder::best_name);
    }
    if (options_->lr_patience > 0 && state_.plateau.cut_due(options_->lr_patience)) {
      state_.lr_scale *= options_->lr_factor;
    }
    state_.history.push_back(report);
    begin_epoch(report.epoch + 1);
    save(copies);
    if (folder_) folder_->log(report);
    console_.summary(report, options_->epochs);
    if (out_of_patience()) {
      console_.say(join({"stopping early: no new best in ", options_->stop_patience, " epochs"}));
    }
    if (options_->on_epoch) options_->on_epoch(report);
    if (!finished() && stop_agreed()) interrupt();
  }

 private:
  [[nodiscard]] bool stop_agreed() const { return stop_ && world_->any(stop_requested()); }

  void scale_learning_rates(double factor) const {
    auto& groups = optimizer_->param_groups();
    for (std::size_t i = 0; i < base_lrs_.size(); ++i)
      groups[i].options().set_lr(base_lrs_[i] * factor);
  }

  [[nodiscard]] bool out_of_patience() const {
    return options_->stop_patience > 0 && state_.plateau.since_best >= options_->stop_patience;
  }

  void begin_epoch(Index epoch) {
    std::vector<Metric> metrics = options_->metrics;
    std::erase_if(metrics, [](const Metric& metric) { return !metric.summed; });
    state_.position = {.epoch = epoch, .identity = state_.position.identity};
    state_.tally = Tally{std::move(metrics)};
    state_.counters.clear();
  }

  [[nodiscard]] std::vector<std::string> kept_as(const char* kind, Index number) const {
    if (!options_->keep_checkpoints) return {};
    return {join({kind, number, ".pt"})};
  }

  void save(const std::vector<std::string>& copies) {
    if (!folder_) return;
    synced_->settle();
    Checkpoint checkpoint;
    state_.save(checkpoint, *world_);
    const auto finished = [&]() -> const Checkpoint& {
      for (const auto& parameter : model_->named_parameters()) {
        if (!parameter->defined() || parameter->isfinite().all().item<bool>()) continue;
        fail({"the weight ", parameter.key(), " is not finite after step ", state_.step,
              ", so it was not saved; lower the learning rate"});
      }
      checkpoint.put("model", *model_);
      checkpoint.put("optimizer", *optimizer_);
      checkpoint.put("loss_scale",
                     std::tuple{synced_->loss_scale().value, synced_->loss_scale().good_steps});
      checkpoint.put("normalization", options_->normalization);
      checkpoint.put("metadata", options_->metadata);
      checkpoint.put("identity", identity_);
      if (vocabulary_) checkpoint.put("vocabulary", *vocabulary_);
      return checkpoint;
    };
    folder_->save(finished, copies);
  }

  void resume(const RunFolder& folder, const Description& data) {
    const std::optional<Checkpoint> checkpoint = folder.load_last();
    if (!checkpoint)
      return console_.say(folder.last_path() + " does not exist yet: starting afresh");
    Metadata saved;
    checkpoint->restore("identity", saved);
    if (const auto other = differences(saved, "there", identity_, "here"); !other.empty()) {
      fail({folder.last_path(), ": the checkpoint is of another job, which differs in ", other,
            "; restore that, or choose another folder",
            data.changed_defaults.empty() ? "" : ". Note that ", data.changed_defaults});
    }
    checkpoint->restore("model", *model_);
    checkpoint->restore("optimizer", *optimizer_);
    std::tie(synced_->loss_scale().value, synced_->loss_scale().good_steps) =
        checkpoint->get("loss_scale").to<std::tuple<double, Index>>();
    state_.restore(*checkpoint, *world_, options_->seed);
    console_.say(join({"resuming ", folder.last_path(), " after step ", state_.step,
                       finished() ? ": the run is complete" : ""}));
  }

  [[noreturn]] void interrupt() const {
    throw Interrupted{join({"stopped by SIGTERM after step ", state_.step, " and saved in ",
                            options_->out.native(), "; resume to go on"})};
  }

  const World* world_;
  torch::nn::Module* model_;
  torch::optim::Optimizer* optimizer_;
  const FitOptions* options_;
  Metadata identity_;
  SyncedOptimizer* synced_;
  Console console_;
  std::vector<double> base_lrs_;
  std::optional<Vocabulary> vocabulary_;
  RunState state_;
  std::optional<RunFolder> folder_;
  std::optional<StopSignal> stop_;
};

}  // namespace ddpstream::detail
