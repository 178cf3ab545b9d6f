// ddpstream-windows: runs the pipeline as far as tensors, to time it or to look at what it gives.
#include <chrono>
#include <iostream>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "describe.hpp"
#include "table_flags.hpp"
#include "window_file.hpp"

namespace {

using Clock = std::chrono::steady_clock;

struct Flags : TableFlags {
  bool shuffled = false;
  bool described = false;
  bool only_prepare = false;
  std::optional<ds::Index> rank;
  std::optional<ds::Index> world;
  ds::Index start_step = 0;
  std::string dump;
  at::DeviceType device = at::kCPU;

  void add_own_to(CLI::App& app) {
    app.add_flag("--shuffle", shuffled, "A new order in every epoch");
    app.get_option("--lanes")->needs("--shuffle");
    auto* as_rank = add_count(app, "--rank", rank, 0, "Play this rank, with no communication");
    add_count(app, "--world", world, 1, "The number of ranks", 1 << 20);
    as_rank->needs("--world");
    add_count(app, "--start-step", start_step, 0, "Begin at this step, counted over all epochs",
              std::int64_t{1} << 40);
    app.add_option("--dump", dump,
                   "Write every window to this CSV or Parquet file; {rank} is replaced");
    app.add_option("--columns", columns.columns,
                   "Columns to copy into the dump, as they are stored")
        ->delimiter(',')
        ->default_str("");
    add_choice(app, "--device", device, {{"cpu", at::kCPU}, {"cuda", at::kCUDA}},
               "Where to deliver the batches (cpu)");
    app.add_flag("--describe", described,
                 "Print what the table holds, and each rank's share, in place of running")
        ->excludes("--dump")
        ->excludes("--start-step")
        ->excludes("--rank");
    app.add_flag("--prepare", only_prepare, "Fill the --prepared folder, in place of running")
        ->needs("--prepared")
        ->excludes("--describe")
        ->excludes("--dump");
    app.callback([this] {
      if (world && !rank && !described)
        throw CLI::ValidationError{"--world", "needs --rank or --describe"};
      if (rank && rank >= world) throw CLI::ValidationError{"--rank", "must be below --world"};
    });
  }

  [[nodiscard]] ds::Shard shard() const {
    return rank && world ? ds::Shard{*rank, *world} : ds::detect_launch().shard;
  }
};

std::string dump_path(const Flags& flags) {
  const std::string placeholder = "{rank}";
  std::string path = flags.dump;
  if (const auto at = path.find(placeholder); at != std::string::npos) {
    path.replace(at, placeholder.size(), std::to_string(flags.shard().rank()));
  } else if (!flags.rank && flags.shard().world_size() > 1) {
    throw ds::Error{"the launcher's ranks would all write " + path + "; put {rank} in the name"};
  }
  return path;
}

/// The parts of a batch that a dump holds, by name.
std::vector<std::pair<std::string, at::Tensor>> parts_of(const auto& b) {
  std::vector<std::pair<std::string, at::Tensor>> parts{{"y", b.y}, {"x", b.x}};
  if constexpr (requires { b.cat; })
    parts.insert(parts.end(), {{"cat", b.cat}, {"y_mask", b.y_mask}, {"weight", b.weight}});
  if constexpr (requires { b.mask; }) {
    parts.insert(parts.end(), {{"mask", b.mask},
                               {"future_x", b.future_x},
                               {"future_cat", b.future_cat},
                               {"future_mask", b.future_mask},
                               {"static_x", b.static_x},
                               {"static_cat", b.static_cat},
                               {"center", b.center},
                               {"scale", b.scale}});
  }
  return parts;
}

template <class Samples>
WindowFile::Columns dump_columns(const Flags& flags, const Samples& samples) {
  WindowFile::Columns columns{.step = true, .copied = flags.columns.columns};
  auto first = (samples | ds::Replicated{} | ds::Batch{1} | ds::ToTensor{}).epoch(0);
  for (const auto& [name, part] : parts_of(*first.begin())) {
    for (ds::Index i = 0; i < part.numel(); ++i)
      columns.numbers.push_back(name + std::to_string(i));
  }
  if (!has_roles<Samples>) columns.numbers.front() = "y";
  return columns;
}

void write_batch(WindowFile& file, ds::Index step, const auto& batch) {
  const ds::Index count = std::ssize(samples_in(batch));
  if (count == 0) return;
  std::vector<at::Tensor> parts;
  for (const auto& [name, part] : parts_of(batch))
    parts.push_back(part.reshape({count, part.numel() / count}).to(at::kCPU, at::kFloat));
  const at::Tensor rows = at::cat(parts, 1);
  const auto width = static_cast<std::size_t>(rows.size(1));
  for (const float* row = rows.data_ptr<float>(); const auto& sample : samples_in(batch)) {
    file.add({.step = step}, sample, {std::exchange(row, row + width), width});
  }
}

void run_epochs(const Flags& flags, const auto& pipeline, std::optional<WindowFile>& dump,
                Clock::time_point start) {
  const ds::Index steps = pipeline.steps();
  if (flags.start_step / steps >= flags.epochs) {
    throw ds::Error{"there is no step " + std::to_string(flags.start_step) + ", as an epoch has " +
                    std::to_string(steps) + "; start earlier, or add --epochs"};
  }
  for (ds::Index step = flags.start_step; step / steps < flags.epochs;) {
    const ds::Index number = step / steps;
    auto epoch = pipeline.resume(pipeline.position_of(number, step % steps));
    for (const auto& batch : epoch) {
      if (dump) write_batch(*dump, step, batch);
      ++step;
    }
    const auto now = Clock::now();
    const std::chrono::duration<double> seconds = now - std::exchange(start, now);
    std::cout << R"({"epoch": )" << number << R"(, "seconds": )" << seconds.count()
              << R"(, "samples": )" << epoch.samples() << R"(, "steps": )" << epoch.steps() << "}\n"
              << std::flush;
  }
}

template <Form F>
void run(const Flags& flags) {
  if (flags.described) return describe<F>(flags, flags.world.value_or(flags.shard().world_size()));
  const ds::ToDevice to_device{flags.device};
  at::empty({1}, flags.device).zero_();  // A GPU takes a while to wake, which is not the loader's.
  const auto start = Clock::now();
  const auto opened = flags.open<F>();
  const ds::TableSummary table = ds::summarize(opened);
  const auto all = flags.samples(opened);
  announce(table, counts_of(all), flags.table);
  const auto samples = flags.scaled(all);
  if (flags.only_prepare) {
    show_findings(table);
    if (flags.normalize) static_cast<void>(ds::measure(opened));
    if constexpr (F != Form::floats) static_cast<void>(ds::columns_of(samples));
    return;
  }
  const auto normalization = flags.normalize ? ds::measure(opened) : ds::Normalization{};

  std::optional<WindowFile> dump;
  if (!flags.dump.empty())
    dump.emplace(dump_path(flags), flags.data, opened, dump_columns(flags, samples));
  if (flags.shuffled) {
    const auto shuffled = samples | flags.shuffle();
    run_epochs(flags, flags.tensors(shuffled, flags.shard(), normalization) | to_device, dump,
               start);
  } else {
    run_epochs(flags, flags.tensors(samples, flags.shard(), normalization) | to_device, dump,
               start);
  }
  if (dump) dump->close();
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app{"Turns a table into batches of windows, and prints a JSON line per epoch."};
  Flags flags;
  flags.add_to(app);
  flags.add_own_to(app);
  if (const auto status = parse(app, argc, argv)) return *status;
  return exit_status([&] { with_form(flags.form(), [&]<Form F>() { run<F>(flags); }); });
}
