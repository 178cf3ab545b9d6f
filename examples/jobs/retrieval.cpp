// Retrieval: each query's negatives are the documents of all the other samples in the step, on all
// ranks. It runs in fp16, saves every 10 steps, and goes on from there when it is started again.
//
//     torchrun --standalone --nproc-per-node 4 --no-python example-retrieval run
#include <array>
#include <iostream>
#include <ranges>
#include <utility>

#include <torch/torch.h>

#include <ddpstream/ddpstream.hpp>

namespace ds = ddpstream;

namespace {

struct Towers : torch::nn::Module {
  torch::nn::Linear query = register_module("query", torch::nn::Linear{8, 16});
  torch::nn::Linear document = register_module("document", torch::nn::Linear{8, 16});
};

/// A made-up query, and its document: the same numbers backwards.
auto make_pair(int index) {
  ds::Random random{static_cast<std::uint64_t>(index)};
  std::pair<std::array<float, 8>, std::array<float, 8>> pair{};
  for (float& value : pair.first) value = static_cast<float>((4 * random.uniform()) - 2);
  std::ranges::reverse_copy(pair.first, pair.second.begin());
  return pair;
}

void train(const ds::World& world, const char* out) {
  const auto pairs = std::views::iota(0, 2050) | ds::Map{make_pair} | ds::Shuffle{7} |
                     ds::RankShard<>{} | ds::Batch{16} | ds::ToTensor{} |
                     ds::ToDevice{world.device()};

  torch::manual_seed(0);
  Towers model;
  model.to(world.device());
  torch::optim::Adam adam{model.parameters(), 0.02};
  const ds::Gather gather{world};
  ds::Trainer trainer{world,
                      model,
                      adam,
                      {.epochs = 2,
                       .precision = ds::Precision::fp16,
                       .gather = &gather,
                       .metrics = {ds::metrics::accuracy()},
                       .out = out,
                       .checkpoint_every = 10,
                       .resume = true,
                       .verbose = true}};
  trainer.fit(pairs, [&](const auto& batch) -> ds::Output {
    const auto queries = model.query(batch.first);
    const auto [documents, offset] = gather(model.document(batch.second));
    const auto scores = queries.matmul(documents.t());
    const auto matches = torch::arange(offset, offset + queries.size(0), world.device());
    return {torch::cross_entropy_loss(scores, matches), scores, matches};
  });
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: example-retrieval OUT\n";
    return 2;
  }
  return ds::run(argc, argv, [&](auto& world) { train(world, argv[1]); });
}
