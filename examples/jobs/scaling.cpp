// Scaling: a shuffled torch::data::Dataset with a random transform. The global batch is fixed, so
// any number of ranks takes the same steps to the same loss, and samples a second is what to
// compare.
//
//     example-scaling RANKS
#include <cstdlib>
#include <iostream>
#include <optional>

#include <torch/torch.h>

#include <ddpstream/ddpstream.hpp>

namespace ds = ddpstream;
namespace nn = torch::nn;

namespace {

/// Made-up 16 x 16 images. Those of class 1 have a bright upper half.
struct Images : torch::data::Dataset<Images> {
  torch::data::Example<> get(std::size_t index) override {
    const auto label = static_cast<std::int64_t>(index % 2);
    const torch::Tensor image =
        (torch::arange(256) * static_cast<double>(index)).sin().view({1, 16, 16});
    image.narrow(1, 0, 8) += 0.2 * static_cast<double>(label);
    return {image, torch::full({}, label)};
  }

  [[nodiscard]] std::optional<std::size_t> size() const override { return 2048; }
};

torch::data::Example<> maybe_mirror(torch::data::Example<> example, ds::Random& random) {
  if (random.uniform() < 0.5) example.data = example.data.flip(2);
  return example;
}

void train(const ds::World& world) {
  const auto images = ds::from_dataset(Images{}) | ds::Shuffle{0} | ds::RandomMap{0, maybe_mirror} |
                      ds::RankShard<>{} | ds::Batch::global(128) | ds::WorkerShard<2>{} |
                      ds::ToTensor{} | ds::ToDevice{world.device()};

  torch::manual_seed(0);
  nn::Sequential model{nn::Conv2d{1, 8, 3}, nn::Tanh{}, nn::Flatten{}, nn::Linear{8 * 14 * 14, 2}};
  model->to(world.device());
  torch::optim::SGD sgd{model->parameters(), 0.02};
  ds::Trainer trainer{world, *model, sgd, {.epochs = 2, .verbose = true}};
  const auto history = trainer.fit(images, [&](const torch::data::Example<>& batch) {
    return torch::cross_entropy_loss(model->forward(batch.data), batch.target);
  });
  if (world.is_leader()) std::cout << history.back().to_json() << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: example-scaling RANKS\n";
    return 2;
  }
  return ds::run(argc, argv, {.nproc = std::strtol(argv[1], nullptr, 10)}, train);
}
