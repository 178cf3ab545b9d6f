#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <utility>

#include "command_line.hpp"

/// What ddpstream-train takes from checkpoints before it opens its tables. Only the leader reads
/// them, since the other ranks may have no access to the files.
class EarlierRuns {
 public:
  /// `init` is a checkpoint or a run's folder to take the weights from, or empty.
  EarlierRuns(const ds::World& world, const ds::FitOptions& fit, const std::filesystem::path& init)
      : world_{&world} {
    const auto from_leader = [&](const auto& load,
                                 std::string origin = "") -> std::optional<ds::Checkpoint> {
      std::string bytes;
      world.on_leader([&] {
        const std::optional<ds::Checkpoint> loaded = load();
        if (loaded) bytes = loaded->bytes();
        if (loaded && origin.empty()) origin = loaded->origin();
      });
      bytes = world.broadcast(std::move(bytes));
      if (bytes.empty()) return std::nullopt;
      return ds::Checkpoint{bytes, world.broadcast(std::move(origin))};
    };
    if (fit.resume) own_ = from_leader([&] { return ds::Checkpoint::load_last(fit.out); });
    if (own_) own_->restore("metadata", metadata_);
    if (own_ && metadata_.contains(started)) start_ = own_;
    if (!own_ && !init.empty())
      start_ = from_leader([&] { return ds::Checkpoint::load_best(init); }, init);
  }

  /// The table snapshot that a resumed run stored under `name`, or an empty string.
  [[nodiscard]] std::string snapshot(const std::string& name) const {
    return metadata_.contains(name) ? metadata_.at(name) : "";
  }

  /// A run that began without a snapshot must resume without one, or its metadata would differ.
  void keep(const std::string& name, const ds::TableSummary& table, ds::Metadata& metadata) const {
    metadata[name] = own_ ? snapshot(name) : world_->broadcast(table.snapshot);
  }

  /// Records that the run began from another, so that resuming keeps that run's normalisation.
  void keep_start(ds::Metadata& metadata) const {
    if (start_) metadata[started] = "another run";
  }

  /// Where the weights and the normalisation come from, if not from scratch.
  [[nodiscard]] const std::optional<ds::Checkpoint>& start() const { return start_; }

 private:
  static constexpr const char* started = "started from";

  const ds::World* world_;
  std::optional<ds::Checkpoint> own_;
  std::optional<ds::Checkpoint> start_;
  ds::Metadata metadata_;
};
