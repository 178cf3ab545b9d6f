// A GAN has two optimizers, so it uses a loop of its own over the trainer's parts. The ranks draw
// different noise, and their weights stay equal. Each rank prints both, to show it.
//
//     torchrun --standalone --nproc-per-node 2 --no-python example-gan
#include <array>
#include <iomanip>
#include <iostream>
#include <ranges>
#include <sstream>

#include <torch/torch.h>

#include <ddpstream/ddpstream.hpp>

namespace ds = ddpstream;
namespace nn = torch::nn;

namespace {

torch::Tensor loss_for(const torch::Tensor& logits, double truth) {
  return torch::binary_cross_entropy_with_logits(logits, torch::full_like(logits, truth));
}

void train(const ds::World& world) {
  const auto near_three = [](int /*index*/, ds::Random& random) {
    return std::array{static_cast<float>(2.5 + random.uniform())};
  };
  const auto data = std::views::iota(0, 2049) | ds::RandomMap{0, near_three} | ds::Shuffle{0} |
                    ds::RankShard<>{} | ds::Batch{32} | ds::ToTensor{};

  torch::manual_seed(static_cast<std::uint64_t>(world.rank()));  // Each rank has its own noise.
  nn::Sequential generator{nn::Linear{4, 16}, nn::ReLU{}, nn::Linear{16, 1}};
  nn::Sequential critic{nn::Linear{1, 16}, nn::ReLU{}, nn::Linear{16, 1}};
  for (const auto& model : {generator, critic}) {
    model.ptr()->to(world.device());
    ds::sync_weights(world, *model);
  }
  torch::optim::Adam generator_adam{generator->parameters(), 3e-3};
  torch::optim::Adam critic_adam{critic->parameters(), 3e-3};
  ds::SyncedOptimizer generator_optimizer{world, generator_adam};
  ds::SyncedOptimizer critic_optimizer{world, critic_adam};

  torch::Tensor noise;
  for (int epoch = 0; epoch < 3; ++epoch) {
    for (const torch::Tensor& batch : data.epoch(epoch)) {
      // Every rank takes every step. One with an empty batch only leaves out `backward`.
      const std::int64_t size = batch.size(0);
      noise = torch::randn({size, 4}, world.device());
      const torch::Tensor fake = generator->forward(noise);
      if (size > 0) {
        const torch::Tensor real = batch.to(world.device());
        critic_optimizer.backward(
            loss_for(critic->forward(real), 1) + loss_for(critic->forward(fake.detach()), 0), size);
      }
      critic_optimizer.step();
      if (size > 0) generator_optimizer.backward(loss_for(critic->forward(fake), 1), size);
      generator_optimizer.step();
    }
  }

  const auto sum = [](const nn::Sequential& model) {
    return nn::utils::parameters_to_vector(model->parameters()).sum(torch::kDouble).item<double>();
  };
  std::ostringstream line;
  line << std::setprecision(17) << R"({"rank": )" << world.rank() << R"(, "noise": )"
       << noise[0][0].item<double>() << R"(, "generator": )" << sum(generator) << R"(, "critic": )"
       << sum(critic) << R"(, "mean": )" << generator->forward(noise).mean().item<double>()
       << "}\n";
  std::cout << line.str();
}

}  // namespace

int main(int argc, char** argv) { return ds::run(argc, argv, train); }
