// Slow loader: each sample takes 2 ms to fetch. Each is fetched once, by one worker of one rank, so
// more of either makes the epoch shorter. The summary says how much of the time is still waiting.
//
//     example-slow-loader RANKS WORKERS
#include <array>
#include <atomic>
#include <chrono>
#include <iostream>
#include <ranges>
#include <string>
#include <thread>
#include <utility>

#include <torch/torch.h>

#include <ddpstream/ddpstream.hpp>

namespace ds = ddpstream;

namespace {

void train(const ds::World& world, int workers) {
  std::atomic<int> fetched = 0;
  const auto fetch = [&fetched](int index) {
    std::this_thread::sleep_for(std::chrono::milliseconds{2});
    ++fetched;
    const float x = static_cast<float>(index) / 1000;
    return std::pair{std::array{x}, std::array{(2 * x) - 1}};
  };
  const auto samples = std::views::iota(0, 1000) | ds::Shuffle{0} | ds::RankShard<>{} |
                       ds::WorkerShard<>{workers} | ds::Map{fetch} | ds::Batch{10} |
                       ds::ToTensor{} | ds::ToDevice{world.device()};

  torch::nn::Linear model{1, 1};
  model->to(world.device());
  torch::optim::SGD sgd{model->parameters(), 0.5};
  ds::Trainer trainer{world, *model, sgd, {.verbose = true}};
  trainer.fit(samples,
              [&](const auto& batch) { return torch::mse_loss(model(batch.first), batch.second); });
  std::cout << "rank " + std::to_string(world.rank()) + " fetched " + std::to_string(fetched) +
                   "\n";
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: example-slow-loader RANKS WORKERS\n";
    return 2;
  }
  return ds::run(argc, argv, {.nproc = std::strtol(argv[1], nullptr, 10)},
                 [&](auto& world) { train(world, std::stoi(argv[2])); });
}
