#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "model_spec.hpp"
#include "table_flags.hpp"

struct TrainFlags : TableFlags {
  std::vector<std::string> valid;
  std::optional<double> valid_fraction;
  std::optional<ds::Time> valid_from;
  std::string split_by;
  ModelSpec spec;
  std::optional<ds::Index> hidden;
  std::optional<ds::Index> layers;
  double dropout = 0.5;
  double lr = 1e-3;
  double weight_decay = 1e-5;
  std::filesystem::path init;
  ds::RunOptions launch;
  ds::FitOptions fit{.clip = 0.5, .lr_patience = 10, .verbose = true};

  void add_own_to(CLI::App& app) {
    add_validation_flags(*app.add_option_group("Validation")->require_option(0, 1));
    add_model_flags(*app.add_option_group("Model"));
    add_run_flags(*app.add_option_group("Run"));
    app.add_option("--split-by", split_by,
                   "For plain rows, the column that has the key or the time of the split")
        ->check(not_empty)
        ->excludes("--time");
    app.callback([this] {
      if (valid_from && time.empty() && split_by.empty())
        throw CLI::ValidationError{"--valid-from", "needs --time or --split-by"};
      if (!split_by.empty() && !valid_from && !valid_fraction)
        throw CLI::ValidationError{"--split-by", "needs --valid-fraction or --valid-from"};
    });
  }

 private:
  void add_validation_flags(CLI::App& app) {
    app.add_option("--valid", valid, "Validate on another table")
        ->default_str("")
        ->check(not_empty);
    app.add_option("--valid-fraction", valid_fraction,
                   "Validate on this fraction of the keys or plain rows")
        ->check(between(1e-9, 1 - 1e-9, "between 0 and 1"));
    add_parsed(
        app, "--valid-from",
        [this](const std::string& text) { valid_from = ds::Time::parse(text, table.date_order); },
        "Validate on labels from this time on");
  }

  void add_model_flags(CLI::App& app) {
    const auto not_negative = between(0.0, 1e30, "a number that is not negative");
    app.add_option("--task", spec.task, "What the label is")
        ->check(CLI::IsMember({"binary", "regression"}));
    app.add_option("--init-from", init,
                   "Start from the weights and normalisation of this run or checkpoint")
        ->default_str("");
    add_count(app, "--hidden", hidden, 1, "The width of the model (16, or with roles 64)", 16'384);
    add_count(app, "--layers", layers, 1, "The depth of the LSTM (5, or with roles 1)", 1024);
    app.add_option("--dropout", dropout, "The dropout between its layers")
        ->check(between(0.0, 1 - 1e-9, "at least 0 and below 1"));
    app.add_option("--lr", lr, "Adam's learning rate")
        ->check(between(1e-30, 1e30, "a positive number"));
    app.add_option("--weight-decay", weight_decay, "Adam's weight decay")->check(not_negative);
    app.add_option("--clip", fit.clip, "The largest gradient norm; 0 for none")
        ->check(not_negative);
    add_count(app, "--accumulate", fit.accumulate, 1, "The batches in one step");
    add_count(
        app, "--lr-patience", fit.lr_patience, 0,
        "Cut the learning rate tenfold after this many epochs with no better loss; 0 for never");
    add_count(app, "--stop-patience", fit.stop_patience, 0, "Stop after this many; 0 for never");
  }

  void add_run_flags(CLI::App& app) {
    using enum ds::DeviceChoice;
    using enum ds::Precision;
    add_count(app, "--nproc", launch.nproc, 1, "The ranks to start on this machine", 1024);
    add_choice(app, "--device", launch.device, {{"auto", automatic}, {"cpu", cpu}, {"cuda", cuda}},
               "Where to train (auto)");
    add_choice(app, "--precision", fit.precision, {{"fp32", fp32}, {"bf16", bf16}, {"fp16", fp16}},
               "The precision of the forward pass (fp32)");
    const auto set_timeout = [this](ds::Index seconds) {
      launch.timeout = std::chrono::seconds{seconds};
    };
    app.add_option_function<ds::Index>("--timeout", set_timeout,
                                       "The seconds to wait for another rank (600)")
        ->transform(between(1, 1'000'000, "a whole number from 1 to 1000000"));
    auto* out = app.add_option("--out", fit.out,
                               "The folder for checkpoints and logs, on a disk or at s3://")
                    ->default_str("");
    add_count(app, "--checkpoint-every", fit.checkpoint_every, 1, "Also save after this many steps")
        ->default_str("")
        ->needs(out);
    app.add_flag("--keep-checkpoints", fit.keep_checkpoints,
                 "Keep each, not only the last and best")
        ->needs(out);
    app.add_flag("--resume", fit.resume, "Go on from the last checkpoint, if there is one")
        ->needs(out);
  }
};
