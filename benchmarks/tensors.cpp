// Tensors of windows from a vector: by ddpstream, and by LibTorch's own loader.
#include <array>
#include <optional>
#include <vector>

#include <benchmark/benchmark.h>
#include <torch/torch.h>

#include <ddpstream/tensor.hpp>

#include "histories.hpp"

namespace {

/// As LibTorch's documentation has it: one example at a time, which `Stack` then joins.
class Windows : public torch::data::Dataset<Windows> {
 public:
  Windows() {
    for (std::size_t i = 0; i + window_days < histories().size(); ++i) {
      if (histories()[i].user == histories()[i + window_days].user)
        starts_.push_back(&histories()[i]);
    }
  }

  torch::data::Example<> get(std::size_t i) override {
    const torch::Tensor x = torch::empty({window_days, 15});
    const torch::Tensor y = torch::empty({1});
    new (x.data_ptr()) Input(copy_window(starts_[i]));
    *y.data_ptr<float>() = starts_[i][window_days].features[0];
    return {x, y};
  }

  [[nodiscard]] std::optional<std::size_t> size() const override { return starts_.size(); }

 private:
  std::vector<const Day*> starts_{};
};

template <class Sampler>
void time_torch_data(benchmark::State& state) {
  namespace data = torch::data;
  torch::set_num_threads(1);
  Windows windows;
  const Sampler sampler{windows.size().value_or(0)};
  const auto loader = data::make_data_loader(
      windows.map(data::transforms::Stack<>{}), sampler,
      data::DataLoaderOptions{batch_size}.workers(static_cast<std::size_t>(state.range(0))));
  std::int64_t samples = 0;
  for ([[maybe_unused]] const auto iteration : state) {
    for (const auto& batch : *loader) samples += batch.data.size(0);
  }
  state.SetItemsProcessed(samples);
}

void time_ddpstream(benchmark::State& state, const auto& source) {
  const auto batches =
      source | ds::RankShard<>{} | ds::Batch{batch_size} | ds::WorkerShard<>{state.range(0)} |
      ds::Map{[](const auto& windows) {
        return std::pair{
            ds::collate(windows, [](const auto& rows) { return copy_window(rows.begin()); }),
            ds::collate(windows, [](const auto& rows) { return rows.target().features[0]; })};
      }};
  benchmark::DoNotOptimize(batches.steps());
  std::int64_t samples = 0;
  for (ds::Index epoch = 0; [[maybe_unused]] const auto iteration : state) {
    for (const auto& batch : batches.epoch(epoch++)) samples += batch.first.size(0);
  }
  state.SetItemsProcessed(samples);
}

void tensors_by_torch_data(benchmark::State& state) {
  time_torch_data<torch::data::samplers::DistributedSequentialSampler>(state);
}

void shuffled_tensors_by_torch_data(benchmark::State& state) {
  time_torch_data<torch::data::samplers::DistributedRandomSampler>(state);
}

void tensors_by_ddpstream(benchmark::State& state) { time_ddpstream(state, history_windows()); }

void shuffled_tensors_by_ddpstream(benchmark::State& state) {
  time_ddpstream(state, history_windows() | ds::Shuffle{0});
}

void workers(benchmark::Benchmark* family) {
  family->ArgName("workers")->Arg(1)->Arg(2)->UseRealTime()->Unit(benchmark::kMillisecond);
}

}  // namespace

BENCHMARK(tensors_by_ddpstream)->Apply(workers);
BENCHMARK(tensors_by_torch_data)->Apply(workers);
BENCHMARK(shuffled_tensors_by_ddpstream)->Apply(workers);
BENCHMARK(shuffled_tensors_by_torch_data)->Apply(workers);
