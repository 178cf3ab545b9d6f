#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "ddpstream/tensor/detail/digest.hpp"
#include "ddpstream/train/detail/run_state.hpp"
#include "ddpstream/train/epoch_report.hpp"

// Reduces the ranks' counters for an epoch into its report.
namespace ddpstream::detail {

inline void add_scores(EpochReport& report, const std::string& prefix, const Scores& scores) {
  for (const auto& [name, score] : scores) report.scores[prefix + name] = score;
}

/// Adds the counts and times of all ranks. Times are the ranks' mean, as they run side by side.
inline void add_counters(EpochReport& report, const Scores& counters, const World& world) {
  Scores sums;
  double now = 0;
  Scores mine = counters;
  mine["now"] =
      std::chrono::duration<double>{std::chrono::system_clock::now().time_since_epoch()}.count();
  for (const std::string& bytes : world.all_gather(to_archive(to_dict(mine)))) {
    Scores theirs = to_scores(from_archive(bytes));
    for (const auto& [name, value] : theirs) sums[name] += value;
    report.rank_samples.push_back(std::llround(theirs["samples"]));
    now = std::max(now, theirs["now"]);
  }
  const double training = sums["data"] + sums["compute"] + sums["sync"];
  const auto ranks = static_cast<double>(world.size());
  add_scores(report, "",
             {{"timestamp", now},
              {"seconds", (training + sums["other"]) / ranks},
              {"samples_per_second", sums["samples"] * ranks / training},
              {"data_share", sums["data"] / training},
              {"compute_share", sums["compute"] / training},
              {"sync_share", sums["sync"] / training},
              {"dropped_samples", sums["dropped"]},
              {"skipped_steps", sums["skipped"]}});
  if (sums["failed"] > 0) report.scores["skipped_samples"] = sums["failed"];
}

/// Checks after an epoch that the ranks used all samples, and that their weights are identical.
inline void audit_epoch(const World& world, const torch::nn::Module& model,
                        const EpochReport& report, const std::optional<Index>& expected) {
  const Index used = std::llround(report["train_samples"]);
  if (expected && used != *expected) {
    fail({"epoch ", report.epoch, " trained on ", used, " samples, and the ranks' pipelines had ",
          *expected, "; give every rank the same source"});
  }
  if (world.size() == 1) return;
  std::uint64_t weights = 0;
  for (const at::Tensor& parameter : model.parameters())
    weights = hash_step(weights, digest(parameter).hash);
  const std::vector<std::string> all = world.all_gather(std::to_string(weights));
  const auto other =
      std::ranges::find_if(all, [&](const auto& theirs) { return theirs != all.front(); });
  if (other == all.end()) return;
  fail({"after epoch ", report.epoch, " the weights of rank ", other - all.begin(), " differ from ",
        "those of rank 0; change weights only through the optimizer, with equal settings"});
}

}  // namespace ddpstream::detail
