// Cluster: many nodes in 16 bits. The training set is in memory, and validation is read from
// files that each hold a Python list of (features, class). There may be fewer files than ranks.
//
//     python examples/make_saved_lists.py lists
//     srun --nodes 2 --ntasks-per-node 8 --kill-on-bad-exit example-cluster run lists/*.pt
#include <array>
#include <cstdint>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include <torch/torch.h>

#include <ddpstream/ddpstream.hpp>

namespace ds = ddpstream;

namespace {

/// Points in a cube, whose class is their largest coordinate.
auto make_training_set() {
  std::vector<std::pair<std::array<float, 4>, std::int64_t>> samples(4096);
  ds::Random random{0};
  for (auto& [point, label] : samples) {
    for (float& coordinate : point) coordinate = static_cast<float>(random.uniform() - 0.5);
    label = std::ranges::max_element(point) - point.begin();
  }
  return samples;
}

void train(const ds::World& world, const char* out, const std::vector<std::string>& files) {
  using Sample = std::pair<torch::Tensor, std::int64_t>;
  const auto train = make_training_set() | ds::Shuffle{1} | ds::RankShard<>{} |
                     ds::Batch::global(256) | ds::ToTensor{} | ds::ToDevice{world.device()};
  const auto valid = ds::from_shards(files, ds::load_samples<Sample>) | ds::RankShard<>{} |
                     ds::Batch{64} | ds::ToTensor{} | ds::ToDevice{world.device()};

  torch::manual_seed(0);
  torch::nn::Sequential model{torch::nn::Linear{4, 32}, torch::nn::ReLU{},
                              torch::nn::Linear{32, 4}};
  model->to(world.device());
  torch::optim::Adam adam{model->parameters(), 0.02};
  ds::Trainer trainer{world,
                      *model,
                      adam,
                      {.epochs = 3,
                       .precision = ds::Precision::bf16,
                       .metrics = {ds::metrics::accuracy()},
                       .out = out,
                       .verbose = true}};
  trainer.fit(train, valid, [&](const auto& batch) -> ds::Output {
    const auto logits = model->forward(batch.first);
    return {torch::cross_entropy_loss(logits, batch.second), logits, batch.second};
  });
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) {
    std::cerr << "usage: example-cluster OUT FILE...\n";
    return 2;
  }
  return ds::run(argc, argv, [&](auto& world) { train(world, argv[1], {argv + 2, argv + argc}); });
}
