#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ddpstream/ddp/world.hpp"
#include "ddpstream/io/log_file.hpp"
#include "ddpstream/io/storage.hpp"
#include "ddpstream/train/checkpoint.hpp"
#include "ddpstream/train/detail/seal.hpp"
#include "ddpstream/train/detail/tensorboard.hpp"
#include "ddpstream/train/epoch_report.hpp"

namespace ddpstream::detail {

/// The output folder of a run. Only the leader accesses it, but all ranks make each call, and all
/// throw if the leader fails.
class RunFolder {
 public:
  /// Throws if the folder holds an earlier run and `resume` is false.
  RunFolder(const World& world, std::filesystem::path path, bool resume)
      : world_{&world}, path_{std::move(path)} {
    world.on_leader([&] {
      lock_ = lock_folder(path_);
      const auto holds = [&](const char* name) { return size_of_file(file(name)).has_value(); };
      const bool has_log = size_of_file(file(log_name)).value_or(0) > 0;
      if (!resume && (holds(last_name) || holds(best_name) || has_log)) {
        fail({path_.native(), " holds an earlier run; resume it, or choose another folder"});
      }
      // A run that was killed as it saved its first epoch has a best.pt beside an empty log.
      if (!holds(last_name) && (has_log || (holds(best_name) && !holds(log_name)))) {
        fail({path_.native(), " holds an earlier run but no ", last_name,
              " to resume from; copy a ", "checkpoint to that name, or choose another folder"});
      }
    });
  }

  static constexpr const char* last_name = "last.pt";
  static constexpr const char* best_name = "best.pt";

  [[nodiscard]] std::string last_path() const { return file(last_name); }

  [[nodiscard]] std::optional<Checkpoint> load_last() const {
    std::string bytes;
    world_->on_leader([&] {
      if (!size_of_file(last_path())) return;
      bytes = read_file(last_path());
      check_seal(bytes, last_path());
    });
    bytes = world_->broadcast(std::move(bytes));
    if (bytes.empty()) return std::nullopt;
    return Checkpoint{bytes, last_path()};
  }

  /// Writes the `copies` and then `last.pt`, so that a run killed in between writes them again.
  template <class Fill>
  void save(const Fill& finished, std::vector<std::string> copies) const {
    copies.emplace_back(last_name);
    world_->on_leader([&] {
      const std::string bytes = finished().bytes();
      for (const std::string& name : copies) write_atomically(file(name), bytes);
    });
  }

  /// Rewrites the logs to match `history`, so that they hold each epoch exactly once.
  void open_logs(std::span<const EpochReport> history) {
    world_->on_leader([&] {
      std::string lines;
      std::string events = tensorboard::header();
      for (const EpochReport& report : history) {
        lines += report.to_json() + "\n";
        events += tensorboard::event(report);
      }
      logs_ = std::make_unique<Logs>(LogFile{file(log_name), lines},
                                     LogFile{file("events.out.tfevents.0.ddpstream"), events});
    });
  }

  void log(const EpochReport& report) const {
    world_->on_leader([&] {
      logs_->lines.append(report.to_json() + "\n");
      logs_->events.append(tensorboard::event(report));
    });
  }

 private:
  static constexpr const char* log_name = "metrics.jsonl";

  struct Logs {
    LogFile lines;
    LogFile events;
  };

  [[nodiscard]] std::filesystem::path file(std::string_view name) const {
    return path_in(path_, name);
  }

  const World* world_;
  std::filesystem::path path_;
  Descriptor lock_;
  std::unique_ptr<Logs> logs_;  // Null except on the leader.
};

}  // namespace ddpstream::detail
