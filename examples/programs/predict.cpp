// ddpstream-predict: applies a model from ddpstream-train to a table that needs no label.
#include <algorithm>
#include <filesystem>
#include <iostream>
#include <optional>
#include <string>
#include <vector>

#include "column_model.hpp"
#include "predictions.hpp"
#include "table_flags.hpp"

namespace {

constexpr ds::Index batch_size = 2048;

struct Flags {
  std::filesystem::path model;
  std::vector<std::string> data;
  ds::TableOptions table;
  std::vector<std::string> columns;
  std::string out;
  bool latest = false;
  std::optional<ds::Time> from;
  std::optional<ds::Index> min_window;
  ds::RunOptions launch{.device = ds::DeviceChoice::cpu};
};

/// The table is read as in training, but for what the flags say.
TableFlags reading_for(const ModelSpec& spec, const Flags& flags, const CLI::App& app) {
  TableFlags read{.data = flags.data,
                  .key = spec.key,
                  .time = spec.time,
                  .table = flags.table,
                  .columns = spec.columns,
                  .window = spec.window,
                  .horizon = spec.horizon,
                  .targets = spec.targets,
                  .min_window = flags.min_window ? flags.min_window : spec.min_window,
                  .scale = spec.scale,
                  .max_gap = spec.max_gap,
                  .batch = batch_size};
  ds::TableOptions& options = read.table;
  options.features = spec.features;
  if (app.count("--nulls") == 0) options.nulls = null_policies().at(spec.nulls);
  if (app.count("--time-format") == 0) options.time_format = spec.time_format;
  if (app.count("--zone") == 0) options.zone = spec.zone;
  if (app.count("--null-marks") == 0) options.null_marks = spec.null_marks;
  if (app.count("--repeats") == 0 && !spec.repeats.empty())
    options.repeats = repeat_policies().at(spec.repeats);

  read.columns.columns = flags.columns;
  if (!flags.columns.empty() && !spec.has_roles())
    throw ds::Error{
        "this model's table has no roles, so its output has only keys and times; leave out "
        "--columns"};

  // Where labels are read, only a forecast has windows without any. A forecast may lack the column.
  const std::vector<std::string>& labels = spec.columns.labels;
  const bool are_features = std::ranges::find_first_of(labels, spec.features) != labels.end();
  const bool is_forecast = spec.horizon > 0 && !flags.from && !spec.time.empty();
  if (!are_features && !is_forecast && spec.scale.empty()) read.columns.labels.clear();
  return read;
}

void announce_once(const auto& table, const auto& samples, const ds::TableOptions& options) {
  if (ds::detect_launch().shard.rank() == 0)
    announce(ds::summarize(table), counts_of(samples), options);
}

void announce_unknown(const ds::ColumnSummary& columns) {
  for (const auto& [column, count] : columns.unknown)
    std::cerr << count << " values of \"" << column
              << "\" were not seen in training, and get code 0\n";
}

/// The samples to predict from.
template <Form F>
auto choose(const auto& table, const TableFlags& read, const Flags& flags) {
  if constexpr (F == Form::rows) {
    if (flags.latest || flags.from || flags.min_window)
      throw ds::Error{
          "this model reads plain rows, so leave out --latest, --from and --min-window"};
    announce_once(table, table, read.table);
    return ds::erase_stages(table);
  } else {
    if (read.horizon > 0 && flags.from && flags.latest)
      throw ds::Error{
          "this model forecasts from each key's latest window unless you give --from; leave out "
          "--latest"};
    const bool forecast = read.horizon > 0 && !flags.from;
    const auto windows =
        table | read.windows().forecast(forecast).latest(flags.latest && !forecast);
    announce_once(table, windows, read.table);
    if (F == Form::floats && ds::summarize(windows).windows == 0) {
      throw ds::Error{"no key has the " + std::to_string(read.window) +
                      " consecutive rows that the model reads" +
                      (read.table.where.empty() ? ""
                                                : "; --where removes their history too, so choose "
                                                  "the times to predict with --from")};
    }
    if (!flags.from) return read.scaled(windows);
    const auto later = read.scaled(windows | ds::SplitByTime{*flags.from}.valid());
    if (later.samples() > 0) return later;
    throw ds::Error{read.horizon > 0
                        ? "no window has all its targets at the time of --from or later, and a "
                          "label among them; to forecast, leave out --from"
                        : "no window ends at the time of --from or later"};
  }
}

template <Form F>
void predict(const ds::Checkpoint& checkpoint, const ModelSpec& spec, const Flags& flags,
             const TableFlags& read, const ds::World& world) {
  const auto table = read.open<F>();
  const auto chosen = choose<F>(table, read, flags);
  ds::Normalization scale;
  checkpoint.restore("normalization", scale);
  auto model = model_for(chosen, spec, 0, scale);
  checkpoint.restore("model", model);
  model.eval();
  const torch::NoGradGuard no_grad;

  ds::Metadata job = ds::identity_of(chosen, "the");
  job["model"] = checkpoint.origin();
  job["output file"] = flags.out;
  ds::require_agreement(world, job);

  std::vector<std::string> inputs = flags.data;
  inputs.push_back(checkpoint.origin());
  std::optional<WindowFile> file;
  std::optional<Predictions<decltype(chosen)>> predictions;
  if (world.is_leader()) {
    const WindowFile::Columns columns{
        .target = spec.has_roles(), .copied = flags.columns, .numbers = {"output"}};
    predictions.emplace(chosen, file.emplace(flags.out, inputs, table, columns), spec);
    if constexpr (F != Form::floats) announce_unknown(ds::columns_of(chosen));
  }
  const ds::Index labels = std::max<ds::Index>(std::ssize(spec.columns.labels), 1);
  for (const auto& batch : read.tensors(chosen, world.shard(), scale).epoch(0)) {
    const ds::Index count = batch.x.size(0);
    const torch::Tensor mine = torch::zeros({batch_size, spec.targets, labels});
    if (count > 0) {
      const torch::Tensor values = model.prediction(batch, model.forward(batch));
      if (!values.isfinite().all().item<bool>()) {
        const auto first = values.isfinite().logical_not().nonzero()[0][0].item<ds::Index>();
        throw ds::Error{
            "the output for " + name_of(samples_in(batch)[static_cast<std::size_t>(first)]) +
            " is not finite: " +
            model.infinity_in(batch).value_or("its features are too large for the model")};
      }
      mine.narrow(0, 0, count).copy_(values.view({count, spec.targets, labels}));
    }
    const torch::Tensor outputs = world.all_gather(mine);
    const torch::Tensor total = torch::full({}, count);
    world.all_reduce(total);
    if (predictions) predictions->add(outputs, total.item<ds::Index>());
  }
  if (predictions) predictions->finish();
  static_cast<void>(world.any(false));  // No rank ends well unless the file is there.
  if (!predictions) return;

  std::cerr << "used " << checkpoint.origin() << ", saved after " << checkpoint.get("epoch").toInt()
            << " epochs\n";
  predictions->report(ds::summarize(table).groups, flags.from.has_value());
}

void run(const Flags& flags, const CLI::App& app, const ds::World& world) {
  const auto checkpoint = ds::Checkpoint::load_best(flags.model);
  const ModelSpec spec = ModelSpec::from(checkpoint);
  const TableFlags read = reading_for(spec, flags, app);
  with_form(spec.form(), [&]<Form F>() { predict<F>(checkpoint, spec, flags, read, world); });
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app{"Writes a model's forecasts, or its outputs for the windows or rows of a table."};
  Flags flags;
  app.add_option("--model", flags.model,
                 "A run's folder, for its best checkpoint, or one checkpoint")
      ->required();
  add_source_flags(app, flags.data, flags.table);
  app.add_option("--out", flags.out, "The file to write: Parquet if it is named so, or CSV")
      ->required();
  app.add_option("--columns", flags.columns,
                 "Columns to copy into the output as they are stored, such as an id")
      ->delimiter(',');
  app.add_flag("--latest", flags.latest, "Only the latest window of each key");
  add_parsed(
      app, "--from",
      [&](const std::string& text) { flags.from = ds::Time::parse(text, flags.table.date_order); },
      "Only the windows that end at this time or later; in place of a forecast, those whose "
      "targets do");
  add_count(app, "--min-window", flags.min_window, 0,
            "The fewest rows that a key's history needs (as in training)");
  add_count(app, "--nproc", flags.launch.nproc, 1, "The ranks to start on this machine", 1024);
  if (const auto status = parse(app, argc, argv)) return *status;
  return ds::run(argc, argv, flags.launch, [&](const ds::World& world) { run(flags, app, world); });
}
