#pragma once

#include <iostream>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "command_line.hpp"

// The flags that say where a table is and how to get at it, and the report of what was found.

inline const std::map<std::string, ds::Nulls>& null_policies() {
  using enum ds::Nulls;
  static const std::map<std::string, ds::Nulls> names{
      {"error", error}, {"skip", skip}, {"zero", zero}, {"ffill", ffill}};
  return names;
}

inline const std::map<std::string, ds::Repeats>& repeat_policies() {
  using enum ds::Repeats;
  static const std::map<std::string, ds::Repeats> names{
      {"keep", keep}, {"error", error}, {"first", first}, {"last", last}};
  return names;
}

template <class Choice>
std::string name_of(Choice choice, const std::map<std::string, Choice>& names) {
  return std::ranges::find_if(names, [&](const auto& name) { return name.second == choice; })
      ->first;
}

/// Indexes a table by `key`: no column, several with commas between them, or one with such a name.
inline auto grouped(const auto& table, const std::string& key, const std::string& time) {
  const auto by = [&](std::vector<std::string> names) {
    auto groups = table | ds::GroupBy{std::move(names)}.order_by(time);
    static_cast<void>(groups.samples());
    return groups;
  };
  try {
    return by(key.empty() ? std::vector<std::string>{} : CLI::detail::split(key, ','));
  } catch (const ds::Error& several) {
    if (!key.contains(',')) throw;
    try {
      return by({key});
    } catch (const ds::Error&) {
      throw several;
    }
  }
}

/// An empty text is no largest gap.
inline std::optional<ds::TimeSpan> gap_of(const std::string& text) {
  return text.empty() ? std::nullopt : std::optional{ds::TimeSpan::parse(text)};
}

inline void add_source_flags(CLI::App& app, std::vector<std::string>& data,
                             ds::TableOptions& table) {
  using enum ds::DateOrder;
  app.add_option("--data", data,
                 "Parquet or CSV: files, folders, patterns or a Delta table, on a disk or at s3://")
      ->required()
      ->default_str("")
      ->check(not_empty);
  const auto set_where = [&table](const std::string& text) {
    static_cast<void>(ds::table({}, {.where = text}));  // It checks the grammar, and reads nothing.
    table.where = text;
  };
  add_parsed(app, "--where", set_where,
             "The rows to use, such as \"day >= 2024-03-01 and shop != 7\"");
  add_parsed(
      app, "--memory", [&table](const std::string& text) { table.memory = ds::Bytes::parse(text); },
      "The memory for a table's rows, in each rank (1G)");
  app.add_option("--cache", table.cache,
                 "The folder for tables that do not fit (~/.cache/ddpstream)")
      ->check(not_empty);
  add_parsed(
      app, "--cache-limit",
      [&table](const std::string& text) { table.cache_limit = ds::Bytes::parse(text); },
      "The size beyond which unused entries leave the cache (a quarter of its disk)");
  app.add_option("--prepared", table.prepared,
                 "A folder that all ranks share, on a disk or at s3://, so that each reads only "
                 "its own rows")
      ->check(not_empty);
  add_choice(app, "--date-order", table.date_order,
             {{"day-first", day_first}, {"month-first", month_first}},
             "What 01/03/2024 means, where the data does not show it");
  add_choice(app, "--decimal-mark", table.decimal_mark, {{"point", '.'}, {"comma", ','}},
             "What 1,234 means in CSV, where the data does not show it");
  const auto set_format = [&table](const std::string& text) {
    static_cast<void>(ds::table({}, {.time_format = text}));
    table.time_format = text;
  };
  add_parsed(app, "--time-format", set_format,
             "How the time is spelled, such as %m/%Y, where that is not a usual way");
  add_choice(app, "--nulls", table.nulls, null_policies(), "What to do with a null or NaN (error)");
  app.add_option("--null-marks", table.null_marks, "Further spellings of null, such as ?,-999")
      ->delimiter(',')
      ->default_str("")
      ->allow_extra_args(false);
  add_choice(app, "--repeats", table.repeats, repeat_policies(),
             "What to do with rows that have the key and time of another (error)");
  app.add_option("--zone", table.zone,
                 "The time's zone, such as Europe/Berlin, where the files name none")
      ->check(not_empty);
  app.add_option("--allow", table.allow,
                 "The findings to accept, by the names that their error gives")
      ->delimiter(',')
      ->default_str("")
      ->allow_extra_args(false);
}

/// Says which features were chosen, and all that was removed or filled.
inline void announce(const ds::TableSummary& table, const ds::WindowSummary& windows,
                     const ds::TableOptions& options) {
  using std::to_string;
  std::string text =
      to_string(table.rows) +
      (table.groups > 0 ? " rows in " + to_string(table.groups) + " groups; " : " plain rows; ") +
      to_string(table.features.size()) + " features:";
  for (const std::string& feature : table.features) text += " " + feature;
  if (table.newer_files > 0)
    text += "\nfiles added since the run began, and left out: " + to_string(table.newer_files);
  if (table.filtered_rows + table.filtered_files > 0) {
    text += "\nthe filter removed " + to_string(table.filtered_rows) + " rows, and passed over " +
            to_string(table.filtered_files) + " files";
  }
  if (table.repeated_rows > 0 && options.repeats >= ds::Repeats::first) {
    text += "\n" + to_string(table.repeated_rows) + " repeated rows left out";
  }
  if (!table.nulls.empty()) {
    text += "\nnulls:";
    for (const auto& [column, count] : table.nulls)
      text += " " + to_string(count) + " in " + column + ",";
    text.back() = ';';
    text += options.nulls == ds::Nulls::skip ? " " + to_string(table.skipped_rows) + " rows skipped"
                                             : " those in features filled";
  }
  if (windows.unlabelled > 0)
    text += "\n" + to_string(windows.unlabelled) + " windows left out for a null label";
  if (windows.gaps > 0) {
    text += "\n" + to_string(windows.lost_to_gaps) + " windows left out for " +
            to_string(windows.gaps) + " gaps";
  }
  std::cerr << text + "\n";
}

/// For a run that reads no batch, and so is not refused. Of a launcher's ranks, only the first
/// does.
inline void show_findings(const ds::TableSummary& table) {
  if (ds::detect_launch().shard.rank() != 0) return;
  for (const std::string& warning : table.warnings) std::cerr << "warning: " + warning + "\n";
}
