#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "samples.hpp"

/// All that ddpstream-predict must know to use the weights of ddpstream-train. It travels as the
/// checkpoint's metadata.
struct ModelSpec {
  std::string task = "binary";
  std::string key;
  std::string time;  ///< Empty for plain rows.
  std::vector<std::string> features;
  std::string nulls;
  std::string max_gap;
  std::string repeats{};  ///< Empty unless it leaves rows out.
  std::string time_format{};
  std::string zone{};
  std::vector<std::string> null_marks{};
  std::int64_t window = 0;
  std::int64_t hidden = 16;
  std::int64_t layers = 5;
  ds::Metadata for_resuming{};  ///< See `EarlierRuns`.

  // These are only for a table whose columns have roles.
  ds::Columns columns{};
  std::string scale{};
  std::int64_t horizon = 0;
  std::int64_t targets = 1;
  std::optional<std::int64_t> min_window{};

  [[nodiscard]] bool binary() const { return task == "binary"; }
  [[nodiscard]] bool has_roles() const { return !columns.labels.empty(); }

  [[nodiscard]] bool is_categorical(const std::string& name) const {
    const auto shares = [&](const auto& pair) { return pair.first == name || pair.second == name; };
    return std::ranges::contains(columns.categorical, name) || columns.hashed.contains(name) ||
           std::ranges::any_of(columns.same_codes, shares);
  }

  /// Whether a target needs a row of its own. Without a period, only that row has its calendar.
  [[nodiscard]] bool reads_target_rows() const {
    return !columns.future_features.empty() || (!columns.calendar.empty() && columns.every.empty());
  }

  [[nodiscard]] Form form() const {
    if (time.empty()) return Form::rows;
    return has_roles() ? Form::columns : Form::floats;
  }

  /// The flags beyond the task and the features that give the weights their meaning.
  [[nodiscard]] std::string role_flags() const {
    if (!has_roles()) return "";
    std::string flags = scale.empty() ? "" : " --scale " + scale;
    for (const auto& [name, list] : role_lists) {
      if (!(columns.*list).empty()) flags += " --" + name + " " + CLI::detail::join(columns.*list);
    }
    for (const auto& [name, buckets] : columns.hashed)
      flags += " --hashed " + name + "=" + std::to_string(buckets);
    for (const auto& [name, other] : columns.same_codes)
      (flags += " --same-codes " + name + "=") += other;
    return flags;
  }

  [[nodiscard]] ds::Metadata to_metadata() const {
    ds::Metadata metadata{{"task", task},
                          {"key", key},
                          {"time", time},
                          {"nulls", nulls},
                          {"max_gap", max_gap},
                          {"window", std::to_string(window)},
                          {"hidden", std::to_string(hidden)},
                          {"layers", std::to_string(layers)}};
    metadata.insert(for_resuming.begin(), for_resuming.end());
    if (!repeats.empty()) metadata["repeats"] = repeats;
    if (!time_format.empty()) metadata["time_format"] = time_format;
    if (!zone.empty()) metadata["zone"] = zone;
    put_list(metadata, "feature ", features);
    put_list(metadata, "null mark ", null_marks);
    if (!has_roles()) return metadata;

    for (const auto& [name, list] : role_lists) put_list(metadata, name + " ", columns.*list);
    metadata.insert({{"every", columns.every},
                     {"scale", scale},
                     {"horizon", std::to_string(horizon)},
                     {"targets", std::to_string(targets)}});
    for (const auto& [name, buckets] : columns.hashed)
      metadata[hashed + name] = std::to_string(buckets);
    for (const auto& [name, other] : columns.same_codes) metadata[same_codes + name] = other;
    if (min_window) metadata["min_window"] = std::to_string(*min_window);
    return metadata;
  }

  static ModelSpec from(const ds::Checkpoint& checkpoint) {
    ds::Metadata metadata;
    checkpoint.restore("metadata", metadata);
    const auto field = [&](const std::string& name) {
      if (metadata.contains(name)) return metadata[name];
      throw ds::Error{checkpoint.origin() + ": not written by ddpstream-train"};
    };
    ModelSpec spec{.task = field("task"),
                   .key = field("key"),
                   .time = field("time"),
                   .features = list_in(metadata, "feature "),
                   .nulls = field("nulls"),
                   .max_gap = field("max_gap"),
                   .repeats = metadata["repeats"],
                   .time_format = metadata["time_format"],
                   .zone = metadata["zone"],
                   .null_marks = list_in(metadata, "null mark "),
                   .window = std::stoll(field("window")),
                   .hidden = std::stoll(field("hidden")),
                   .layers = std::stoll(field("layers"))};
    for (const auto& [name, list] : role_lists) spec.columns.*list = list_in(metadata, name + " ");
    if (!spec.has_roles()) return spec;

    spec.columns.every = field("every");
    spec.scale = field("scale");
    spec.horizon = std::stoll(field("horizon"));
    spec.targets = std::stoll(field("targets"));
    if (metadata.contains("min_window")) spec.min_window = std::stoll(field("min_window"));
    for (const auto& [name, value] : metadata) {
      if (name.starts_with(hashed))
        spec.columns.hashed[name.substr(std::strlen(hashed))] = std::stoll(value);
      if (name.starts_with(same_codes))
        spec.columns.same_codes[name.substr(std::strlen(same_codes))] = value;
    }
    checkpoint.restore("vocabulary", spec.columns.vocabulary.emplace());
    return spec;
  }

 private:
  using List = std::vector<std::string>;

  static constexpr const char* hashed = "hashed ";
  static constexpr const char* same_codes = "same codes ";

  // NOLINTNEXTLINE(bugprone-throwing-static-initialization)
  static inline const std::vector<std::pair<std::string, List ds::Columns::*>> role_lists{
      {"label", &ds::Columns::labels},
      {"categorical", &ds::Columns::categorical},
      {"future", &ds::Columns::future_features},
      {"static", &ds::Columns::static_features},
      {"calendar", &ds::Columns::calendar}};

  static void put_list(ds::Metadata& metadata, const std::string& name, const List& list) {
    for (std::size_t i = 0; i < list.size(); ++i) metadata[name + std::to_string(i)] = list[i];
  }

  static List list_in(const ds::Metadata& metadata, const std::string& name) {
    List list;
    while (metadata.contains(name + std::to_string(list.size())))
      list.push_back(metadata.at(name + std::to_string(list.size())));
    return list;
  }
};
