// ddpstream-train: trains a model on the windows or the rows of a table, on any number of ranks.
#include <string>

#include <malloc.h>

#include "earlier_runs.hpp"
#include "job.hpp"
#include "train_flags.hpp"

namespace {

/// The flags that a model's weights depend on.
ModelSpec spec_of(const TrainFlags& flags, Form form) {
  ModelSpec spec = flags.spec;
  spec.key = flags.key;
  spec.time = flags.time;
  spec.window = flags.window;
  spec.max_gap = flags.max_gap;
  spec.nulls = name_of(flags.table.nulls, null_policies());
  if (flags.table.repeats >= ds::Repeats::first)
    spec.repeats = name_of(flags.table.repeats, repeat_policies());
  spec.time_format = flags.table.time_format;
  spec.zone = flags.table.zone;
  spec.null_marks = flags.table.null_marks;
  spec.hidden = flags.hidden.value_or(form == Form::floats ? 16 : 64);
  spec.layers = flags.layers.value_or(form == Form::floats ? 5 : 1);
  if (form == Form::floats) return spec;

  spec.columns = flags.roles();
  spec.scale = flags.scale;
  spec.horizon = flags.horizon;
  spec.targets = flags.targets;
  spec.min_window = flags.min_window;
  return spec;
}

void refuse_what_cannot_be_learnt(const TrainFlags& flags, const ModelSpec& spec) {
  const auto has = [](const auto& names, const std::string& name) {
    return std::ranges::contains(names, name);
  };
  for (const std::string& label : spec.columns.labels) {
    if (has(spec.columns.categorical, label))
      throw ds::Error{"this model predicts numbers, so the label \"" + label +
                      "\" cannot be categorical; store two classes as 0 and 1"};
  }
  if (spec.features.empty())
    throw ds::Error{
        "there are no features; name some with --features, of which a label may be one"};
  if (!spec.scale.empty() && (spec.binary() || flags.horizon == 0))
    throw ds::Error{
        "--scale is for forecasts of numbers; give --task regression and a horizon of at least 1"};
}

/// Weights only mean anything with the inputs and outputs that they were trained on.
ds::Normalization normalization_of(const ds::Checkpoint& start, const ModelSpec& spec,
                                   bool normalize) {
  const ModelSpec old = ModelSpec::from(start);
  ds::Normalization scale;
  start.restore("normalization", scale);
  if (old.features == spec.features && old.task == spec.task &&
      old.role_flags() == spec.role_flags() && scale.features.empty() != normalize)
    return scale;
  throw ds::Error{start.origin() + ": it was trained with --task " + old.task +
                  (scale.features.empty() ? "" : " --normalize") + " --features " +
                  CLI::detail::join(old.features) + old.role_flags() +
                  "; give the same, or start from scratch"};
}

/// Says where the samples went, if a split has left one side without any.
void require_both_sides(const ds::WindowSummary& train, const ds::WindowSummary& valid) {
  if (train.windows > 0 && valid.windows > 0) return;
  using std::to_string;
  throw ds::Error{"the split leaves " + to_string(train.windows) + " samples for training and " +
                  to_string(valid.windows) + " for validation" +
                  (valid.straddling > 0 ? ", and removes " + to_string(valid.straddling) +
                                              " that have targets on both sides"
                                        : "") +
                  "; split elsewhere"};
}

template <Form F>
void train(TrainFlags flags, const ds::World& world) {
  const EarlierRuns earlier{world, flags.fit, flags.init};
  const auto& start = earlier.start();
  ModelSpec spec = spec_of(flags, F);
  if (const ModelSpec old = start ? ModelSpec::from(*start) : spec;
      old.role_flags() == spec.role_flags())
    flags.columns.vocabulary = old.columns.vocabulary;

  const auto opened = flags.open<F>(earlier.snapshot("files"));
  const auto all = flags.samples(opened);
  const ds::TableSummary table = ds::summarize(opened);
  if (world.is_leader()) announce(table, counts_of(all), flags.table);
  spec.features = table.features;
  refuse_what_cannot_be_learnt(flags, spec);
  earlier.keep("files", table, spec.for_resuming);
  earlier.keep_start(spec.for_resuming);

  const auto job = [&](const auto&... training_side) {
    ds::Normalization measured;
    if (start) {
      measured = normalization_of(*start, spec, flags.normalize);
    } else if (flags.normalize || !spec.binary()) {
      measured = ds::measure(opened, training_side...);
    }
    return Job{flags, world, start, spec, measured};
  };
  const auto fit_split = [&](const auto& split) {
    const auto training = flags.scaled(all | split.train());
    const auto validation = flags.scaled(all | split.valid());
    require_both_sides(counts_of(training), counts_of(validation));
    job(split.train()).fit(training, validation);
  };

  if constexpr (F == Form::rows) {
    const std::string& column = flags.split_by;
    if (flags.valid_from) return fit_split(ds::SplitByTime{*flags.valid_from, column});
    if (flags.valid_fraction && !column.empty())
      return fit_split(ds::SplitByKey{*flags.valid_fraction, column});
  } else {
    if (flags.valid_from) return fit_split(ds::SplitByTime{*flags.valid_from});
  }
  if (flags.valid_fraction) return fit_split(ds::SplitByKey{*flags.valid_fraction});
  const auto training = flags.scaled(all);
  if (flags.valid.empty()) return job().fit(training);

  TableFlags alike = flags;  // NOLINT(*-slicing)
  alike.data = flags.valid;
  alike.table.features = table.features;
  alike.table.drop.clear();
  if constexpr (F != Form::floats) alike.columns.vocabulary = ds::columns_of(training).vocabulary;
  const auto other = alike.open<F>(earlier.snapshot("validation files"));
  earlier.keep("validation files", ds::summarize(other), spec.for_resuming);
  const auto validation = flags.samples(other);
  if (world.is_leader()) announce(ds::summarize(other), counts_of(validation), flags.table);
  job().fit(training, flags.scaled(validation));
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app{
      "Trains a model on the windows or rows of a table, and prints its last epoch as JSON."};
  TrainFlags flags;
  flags.add_to(app);
  flags.add_own_to(app);
  if (const auto status = parse(app, argc, argv)) return *status;

  // Or glibc gives a step's tensors back to the kernel, and the next step faults them in again.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);   // NOLINT(concurrency-mt-unsafe)
  mallopt(M_TRIM_THRESHOLD, 256 << 20);  // NOLINT(concurrency-mt-unsafe)
  return ds::run(argc, argv, flags.launch, [&](const ds::World& world) {
    with_form(flags.form(), [&]<Form F>() { train<F>(flags, world); });
  });
}
