#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "samples.hpp"
#include "source_flags.hpp"

/// The flags that ddpstream-windows and ddpstream-train share, and the stages that they stand for.
/// ddpstream-predict fills them in from a checkpoint.
struct TableFlags {
  std::vector<std::string> data;
  std::string key;
  std::string time;
  ds::TableOptions table;
  ds::Columns columns;
  ds::Index window = 14;
  ds::Index horizon = 1;
  ds::Index stride = 1;
  ds::Index targets = 1;
  std::optional<ds::Index> min_window;
  std::string scale;
  std::string max_gap;
  ds::Index batch = 512;
  std::optional<ds::Index> global_batch{};
  ds::Index workers = 2;
  std::uint64_t seed = 0;
  ds::Index epochs = 1;
  std::optional<ds::Index> lanes{};
  bool normalize = false;

  void add_to(CLI::App& app) {
    app.option_defaults()->always_capture_default();
    add_source_flags(app, data, table);
    app.add_option("--key", key, "The columns that group rows, or _file (one series)")
        ->check(not_empty);
    app.add_option("--time", time, "The column that orders a group (plain rows)")->check(not_empty);
    app.add_option("--label", table.label, "The columns to predict")->required()->check(not_empty);
    auto* features = add_list(app, "--features", table.features,
                              "The input columns, of which a label may be one (all others)");
    add_list(app, "--drop", table.drop, "Columns that are not features")->excludes(features);
    add_count(app, "--window", window, 1, "The rows in a window");
    add_count(app, "--horizon", horizon, 0, "The rows from a window's last to its label");
    add_count(app, "--stride", stride, 1, "The rows between the starts of windows");
    add_span(app, "--max-gap", max_gap,
             "No window reaches across a longer step in time, such as 1h, 7d or 1mo");

    add_role_flags(app);
    auto* per_rank = add_count(app, "--batch", batch, 1, "The windows in one rank's batch");
    add_count(app, "--global-batch", global_batch, 1, "The windows in a step, over all ranks")
        ->excludes(per_rank);
    add_count(app, "--workers", workers, 1, "The threads that make each rank's batches", 1024);
    add_count(app, "--seed", seed, 0, "The seed of all that is random", INT64_MAX);
    add_count(app, "--epochs", epochs, 1, "The passes over the data");
    app.add_flag("--normalize", normalize, "Give each feature mean 0 and deviation 1");
    add_count(app, "--lanes", lanes, 1, "The blocks that a shuffle mixes (4 a rank, at least 8)");
    add_count(app, "--block-rows", table.block_rows, 1, "The rows in a block (8 MiB's worth)")
        ->default_str("");
    for (const char* flag :
         {"--key", "--window", "--horizon", "--stride", "--max-gap", "--future", "--static",
          "--every", "--calendar", "--targets", "--min-window", "--scale"})
      app.get_option(flag)->needs("--time");
  }

  [[nodiscard]] Form form() const {
    if (time.empty()) return Form::rows;
    return asks_for_roles() ? Form::columns : Form::floats;
  }

  [[nodiscard]] ds::Columns roles() const {
    ds::Columns all = columns;
    if (!table.label.empty()) all.labels = CLI::detail::split(table.label, ',');
    return all;
  }

  /// The groups or the plain rows of the table.
  template <Form F>
  [[nodiscard]] auto open(const std::string& snapshot = "") const {
    ds::TableOptions options = table;
    options.threads = workers;
    options.snapshot = snapshot;
    if constexpr (F == Form::floats) {
      return grouped(ds::table(data, options), key, time);
    } else {
      options.label.clear();
      auto rows = ds::table(data, options, roles());
      if constexpr (F == Form::columns) {
        return grouped(rows, key, time);
      } else {
        return rows;
      }
    }
  }

  [[nodiscard]] auto windows() const {
    const auto whole = ds::SlidingWindow<>{window}.horizon(horizon).stride(stride).targets(targets);
    return (min_window ? whole.min_length(*min_window) : whole).max_gap(gap_of(max_gap));
  }

  template <class Table>
  [[nodiscard]] auto samples(const Table& opened) const {
    if constexpr (is_plain<Table>) {
      return opened;
    } else {
      return opened | windows();
    }
  }

  /// What follows the windows and their split.
  template <class Samples>
  [[nodiscard]] auto scaled(const Samples& chosen) const {
    if constexpr (has_roles<Samples> && !is_plain<Samples>) {
      if (!scale.empty())
        return ds::erase_stages(chosen |
                                (scale == "key" ? ds::Scale::by_key() : ds::Scale::by_window()));
    }
    return ds::erase_stages(chosen);
  }

  [[nodiscard]] ds::Shuffle shuffle() const {
    return lanes ? ds::Shuffle{seed}.lanes(*lanes) : ds::Shuffle{seed};
  }

  /// From samples to one rank's tensors.
  [[nodiscard]] auto tensors(const auto& chosen, ds::Shard shard,
                             const ds::Normalization& normalization) const {
    return chosen | ds::RankShard{shard} |
           (global_batch ? ds::Batch::global(*global_batch) : ds::Batch{batch}) |
           ds::WorkerShard<>{workers} | ds::ToTensor{} | ds::Normalize{normalization};
  }

 private:
  static CLI::Option* add_list(CLI::App& app, const std::string& flag,
                               std::vector<std::string>& list, const std::string& help) {
    return app.add_option(flag, list, help)->delimiter(',')->default_str("");
  }

  static void add_span(CLI::App& app, const std::string& flag, std::string& span,
                       const std::string& help) {
    add_parsed(
        app, flag,
        [&span, takes_business_days = flag == "--every"](const std::string& text) {
          span = text;
          if (takes_business_days && text.ends_with('b'))
            return static_cast<void>(ds::TimeSpan::parse(text.substr(0, text.size() - 1)));
          static_cast<void>(ds::TimeSpan::parse(text));
        },
        help);
  }

  /// `take(name, value)` returns whether the value is valid.
  static void add_pairs(CLI::App& app, const std::string& flag, const std::string& form,
                        const std::string& help, const auto& take) {
    const auto take_all = [=](const std::vector<std::string>& pairs) {
      for (const std::string& pair : pairs) {
        const std::size_t sign = pair.rfind('=');
        if (sign == std::string::npos || !take(pair.substr(0, sign), pair.substr(sign + 1)))
          throw CLI::ValidationError{flag, pair + " is not " += form};
      }
    };
    app.add_option_function<std::vector<std::string>>(flag, take_all, help)
        ->delimiter(',')
        ->type_name(form);
  }

  void add_role_flags(CLI::App& app) {
    add_list(app, "--categorical", columns.categorical, "Columns that become codes, in any role");
    add_list(app, "--future", columns.future_features, "Features that are known ahead");
    add_list(app, "--static", columns.static_features, "Features with one value for a key");
    app.add_option("--weight", columns.weight, "The column that says how much a label counts")
        ->check(not_empty);
    add_span(
        app, "--every", columns.every,
        "The period of the rows, such as 1d, 1mo or 1b for business days; missing ones are masked");
    add_pairs(app, "--hashed", "COLUMN=BUCKETS", "Categorical columns whose codes come from a hash",
              [this](const std::string& name, const std::string& buckets) {
                return CLI::detail::lexical_cast(buckets, columns.hashed[name]);
              });
    add_pairs(app, "--same-codes", "COLUMN=OTHER",
              "Categorical columns that have the codes of another",
              [this](const std::string& name, const std::string& other) {
                return !(columns.same_codes[name] = other).empty();
              });
    add_count(app, "--min-count", columns.min_count, 1,
              "A category that training has fewer times gets code 0");
    add_list(app, "--calendar", columns.calendar,
             "Categories from the time, such as month,weekday,hour");
    add_count(app, "--targets", targets, 1, "The consecutive rows to predict");
    add_count(app, "--min-window", min_window, 0,
              "Pad the histories that have at least this many rows");
    app.add_option("--scale", scale, "Scale the labels by those of their key or their window")
        ->check(CLI::IsMember({"key", "window"}));
  }

  [[nodiscard]] bool asks_for_roles() const {
    const ds::Columns& c = columns;
    if (!(c.categorical.empty() && c.future_features.empty() && c.static_features.empty() &&
          c.weight.empty() && c.every.empty() && c.calendar.empty() && c.columns.empty() &&
          c.hashed.empty() && c.same_codes.empty()) ||
        targets > 1 || min_window || !scale.empty())
      return true;
    if (!table.label.contains(',')) return false;
    try {  // One column may have a comma in its name.
      static_cast<void>(open<Form::floats>());
      return false;
    } catch (const ds::Error&) {
      return true;
    }
  }
};

/// What `SlidingWindow` has made of a table. Each plain row counts as a window.
template <class Samples>
ds::WindowSummary counts_of(const Samples& samples) {
  if constexpr (is_plain<Samples>) {
    return {.windows = samples.samples()};
  } else {
    return ds::summarize(samples);
  }
}
