#pragma once

#include <algorithm>
#include <map>
#include <ranges>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ddpstream/table/detail/source/delta.hpp"
#include "ddpstream/table/detail/spec/findings.hpp"

// Filters the folders of Delta, Iceberg and Hudi tables, which also hold obsolete data files.
namespace ddpstream::detail {

class Lakehouse {
 public:
  /// The offset in `path` of a folder or file that marks a Delta or Hudi table, or `npos`.
  static std::size_t find_marker(std::string_view path) {
    const std::string rooted = join({"/", path});
    if (const auto at = rooted.find(join({"/", delta_log})); at != std::string::npos) return at;
    const std::string_view name = name_of(path);
    if (name.starts_with(".hoodie_partition_metadata")) return path.size() - name.size();
    const bool is_hudi =
        rooted.ends_with("/.hoodie/") || rooted.ends_with("/.hoodie/hoodie.properties");
    return is_hudi ? rooted.rfind("/.hoodie/") : std::string::npos;
  }

  static bool is_marker(std::string_view path) {
    return find_marker(path) != std::string::npos || is_iceberg_root(path);
  }

  /// `files` holds the files below `folder` that are `wanted` or markers. Keeps only the live data.
  static void keep_live_data(const Folder& folder, const Folder::Wanted& wanted, Files& files,
                             Findings& findings) {
    Lakehouse lakehouse{folder, files};
    lakehouse.extract_markers();
    lakehouse.check_enclosing_table(findings);
    for (const auto& [root, log] : lakehouse.logs_) lakehouse.keep_live(root, log, wanted);
    if (files.empty() && !lakehouse.logs_.empty())
      fail({folder.name, ": the Delta table has no live file there; give the table's own folder"});
    if (lakehouse.unsupported_.empty() || files.empty()) return;
    findings.push_back(
        {"deleted",
         join({folder.name, ": ", counted(files.size(), "file belongs", "files belong"), " to ",
               lakehouse.unsupported_, " table, such as ", quote(files.begin()->first),
               ", and may have rows that were deleted or replaced; ",
               "give the list of its live files"})});
  }

  /// Files that are named one by one must be live too, since a shell's pattern may have listed
  /// them.
  static void check_named(const std::vector<SourceFile*>& files, Findings& findings) {
    std::map<std::string, std::pair<Folder, std::map<std::string, SourceFile*>>> tables;
    for (SourceFile* file : files) {
      const auto [table, within] = above_partitions(
          {std::string{folder_of(file->name)}, std::string{folder_of(file->path)}, file->remote});
      auto& [folder, named] = tables[table.path];
      folder = table;
      named.emplace(join({within, name_of(file->path)}), file);
    }
    for (auto& [folder, named] : tables | std::views::values) {
      try {
        const Files log = list_unless_denied(folder.below(delta_log), any_file);
        if (log.empty()) continue;
        for (const auto& [path, added] : DeltaLog::live_files(folder.name, log)) {
          if (auto live = named.extract(path)) live.mapped()->logged_columns = added.columns;
        }
      } catch (const Error& error) {
        findings.push_back({"deleted", join({"deleted rows may be read from ",
                                             counted(named.size(), "file", "files"), ", such as ",
                                             quote(named.begin()->first), ": ", error.what()})});
        continue;
      }
      if (named.empty()) continue;
      findings.push_back(
          {"deleted", join({folder.name, ": ", counted(named.size(), "file is", "files are"),
                            " no longer in this Delta table, such as ", quote(named.begin()->first),
                            "; give its folder in place of its files"})});
    }
  }

 private:
  /// A Delta table's root is at `below` under the folder, or the folder is at `within` under it.
  struct Root {
    std::string below{};
    std::string within{};

    bool operator<(const Root& other) const { return below < other.below; }
  };

  Lakehouse(const Folder& folder, Files& files) : folder_{&folder}, files_{&files} {}

  static bool any_file(std::string_view /*path*/) { return true; }

  /// For a folder that seldom exists, and that an S3 policy for only the data does not cover.
  static Files list_unless_denied(const Folder& folder, const Folder::Wanted& wanted) {
    try {
      return folder.files(wanted, true);
    } catch (const Error& error) {
      if (!std::string_view{error.what()}.contains("ACCESS_DENIED")) throw;
      return {};
    }
  }

  /// Climbs out of `key=value` folders. Returns the folder above them, and the path back down.
  static std::pair<Folder, std::string> above_partitions(Folder folder) {
    std::string within;
    for (; folder.last_part().contains('='); folder = folder.above()) {
      within.insert(0, join({folder.last_part(), "/"}));
    }
    return {folder, within};
  }

  static bool is_iceberg_metadata(std::string_view path) { return path.contains(".metadata.json"); }

  static bool is_iceberg_root(std::string_view path) {
    return is_iceberg_metadata(path) && join({"/", folder_of(path)}).ends_with("/metadata/");
  }

  void extract_markers() {
    for (auto at = files_->begin(); at != files_->end();) {
      const auto& [path, file] = *at;
      const std::size_t marker = find_marker(path);
      if (marker != std::string::npos && path.substr(marker).starts_with(delta_log)) {
        logs_[{.below = path.substr(0, marker)}].emplace(path.substr(marker + delta_log.size()),
                                                         file);
      } else if (marker != std::string::npos) {
        unsupported_ = "a Hudi";
      } else if (is_iceberg_root(path)) {
        fail({file.name,
              ": this belongs to an Iceberg table, whose metadata cannot be read; give the list of "
              "its live files"});
      }
      at = marker != std::string::npos ? files_->erase(at) : std::next(at);
    }
  }

  /// The folder may be a partition of a Delta table, or be under the `data` of an Iceberg table.
  void check_enclosing_table(Findings& findings) {
    const auto [table, within] = above_partitions(*folder_);
    try {
      Files log = within.empty() ? Files{} : table.below(delta_log).files(any_file, true);
      if (!log.empty()) logs_.emplace(Root{.within = within}, std::move(log));
    } catch (const Error& error) {
      findings.push_back(
          {"deleted",
           join({folder_->name,
                 ": this may be a partition of a Delta table, and have overwritten rows, but ",
                 error.what(), "; grant the right to list that, or try again"})});
    }
    const auto is_iceberg_data = [&](const Folder& data) {
      return !list_unless_denied(data.above().below("metadata/"), is_iceberg_metadata).empty();
    };
    if (table.last_part() == "data" && is_iceberg_data(table)) unsupported_ = "an Iceberg";
    // A pattern may have excluded the metadata folder.
    const auto below = files_->lower_bound("data/");
    if (below != files_->end() && below->first.starts_with("data/") &&
        is_iceberg_data(folder_->below("data/"))) {
      unsupported_ = "an Iceberg";
    }
  }

  static std::string partition_path(const std::vector<Partition>& partitions,
                                    std::string_view name) {
    std::string path;
    for (const auto& [column, value] : partitions)
      path += join({column, "=", value.value_or("__HIVE_DEFAULT_PARTITION__"), "/"});
    return path.append(name);
  }

  void keep_live(const Root& root, const Files& log, const Folder::Wanted& wanted) {
    Files listed;
    for (auto at = files_->lower_bound(root.below);
         at != files_->end() && at->first.starts_with(root.below);) {
      listed.insert(files_->extract(at++));
    }
    const std::string table = folder_->name + root.below;
    for (auto& [path, added] : DeltaLog::live_files(table, log)) {
      // A writer may put a file in any folder, so it also counts as lying in its partition's.
      const auto is_wanted = [&](const std::string& place) {
        return place.starts_with(root.within) &&
               wanted(root.below + place.substr(root.within.size()));
      };
      if (!is_wanted(path) && !is_wanted(partition_path(added.partitions, name_of(path)))) continue;
      std::string relative = root.below;
      if (path.starts_with(root.within)) {
        relative += path.substr(root.within.size());
      } else {
        for (Index up = std::ranges::count(root.within, '/'); up > 0; --up) relative += "../";
        relative += path;
      }
      // It may have been committed since its folder was listed.
      auto found = listed.extract(relative);
      SourceFile file = found ? std::move(found.mapped()) : folder_->file(relative);
      file.logged_columns = added.columns;
      file.stated = std::move(added.partitions);
      file.added = added.time;
      files_->emplace(relative, std::move(file));
    }
  }

  const Folder* folder_;
  Files* files_;
  std::map<Root, Files> logs_;
  std::string unsupported_;  // The format of a table whose live files cannot be determined.
};

}  // namespace ddpstream::detail
