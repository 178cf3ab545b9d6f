// Runs the library on inputs that the Python tests choose. Usage: probe MODE FOLDER RANKS [VALUE]
#include <csignal>
#include <fstream>
#include <iostream>

#include <torch/torch.h>

#include <ddpstream/ddpstream.hpp>

namespace ds = ddpstream;
namespace nn = torch::nn;

namespace {

using Pair = std::pair<torch::Tensor, torch::Tensor>;

auto saved_batches(const std::string& folder, int batch) {
  return ds::load_samples<Pair>(folder + "/samples.pt") | ds::RankShard<>{} | ds::Batch{batch} |
         ds::ToTensor{};
}

/// Trains from weights.pt on samples.pt, as ddp_reference.py does.
void train_like_python(const ds::World& world, const std::string& folder) {
  nn::Sequential model{nn::Linear{5, 16}, nn::Tanh{}, nn::Linear{16, 1}};
  const std::vector weights = ds::load_samples(folder + "/weights.pt");
  for (std::size_t i = 0; i < weights.size(); ++i)
    model->parameters().at(i).data().copy_(weights[i]);
  torch::optim::Adam adam{model->parameters(), 0.01};
  ds::Trainer{world, *model, adam, {.clip = 0.5, .out = folder + "/run"}}.fit(
      saved_batches(folder, 8), [&](const Pair& batch) {
        return torch::mse_loss(model->forward(batch.first), batch.second);
      });
}

/// Scores the (prediction, target) pairs of samples.pt.
void score(const ds::World& world, const std::string& folder) {
  using namespace ds::metrics;
  ds::Tally tally{{accuracy(), precision(), recall(), f1(), auroc(), rmse(), mae()}};
  for (const auto& [prediction, target] : saved_batches(folder, 37).epoch(0)) {
    tally.add({torch::binary_cross_entropy(prediction, target), prediction, target},
              target.size(0));
  }
  const ds::EpochReport report{.scores = tally.finish(world)};
  if (world.is_leader()) std::cout << report.to_json() << '\n';
}

/// Prints a line for each (tensor, integer, real) of samples.pt, and then the tensors' bytes.
void show(const std::string& folder) {
  using Sample = std::tuple<torch::Tensor, std::int64_t, double>;
  std::size_t bytes = 0;
  std::cout.precision(17);
  const std::vector<Sample> samples = ds::load_samples<Sample>(folder + "/samples.pt");
  for (const auto& [tensor, integer, real] : samples) {
    bytes += tensor.storage().nbytes();
    std::cout << "[\"" << tensor.scalar_type() << "\", "
              << tensor.to(torch::kDouble).sum().item<double>() << ", " << integer << ", " << real
              << "]\n";
  }
  std::cout << bytes << '\n';
}

/// Prints the batch at a position, and the position after it.
void step_from(const std::string& position) {
  const auto batches = std::views::iota(0, 101) | ds::Shuffle{3} | ds::RankShard<>{} | ds::Batch{4};
  auto epoch = batches.resume(ds::Position::parse(position));
  std::cout << "[[" << ds::detail::listed(*epoch.begin()) << "], \"";
  std::cout << epoch.position().to_string() << "\"]\n";
}

/// Logs the samples that it trains on. Before step `fault_step`, the last rank does what `mode`
/// says.
void train_with_fault(const ds::World& world, const std::string& folder, const std::string& mode,
                      ds::Index fault_step) {
  const auto batches =
      std::views::iota(0, 101) | ds::Shuffle{3} | ds::RankShard<>{} | ds::Batch{4} | ds::ToTensor{};
  torch::manual_seed(0);
  nn::Sequential model{nn::Linear{1, 8}, nn::Dropout{0.5}, nn::Linear{8, 1}};
  torch::optim::Adam adam{model->parameters(), 0.01};
  ds::Trainer trainer{world,
                      *model,
                      adam,
                      {.epochs = 2,
                       .out = folder + "/run",
                       .checkpoint_every = 4,
                       .resume = true,
                       .verbose = true}};
  std::ofstream log{folder + "/seen-" + std::to_string(world.rank())};
  ds::Index step = 0;
  trainer.fit(batches, [&](const torch::Tensor& batch) {
    const bool now = step++ == fault_step && world.rank() == world.size() - 1;
    if (now && mode == "throw") throw std::runtime_error{"out of cheese"};
    const std::map<std::string, int> signals{
        {"die", SIGKILL}, {"stall", SIGSTOP}, {"term", SIGTERM}};
    if (now && signals.contains(mode)) static_cast<void>(std::raise(signals.at(mode)));
    for (const torch::Tensor& sample : batch.unbind())
      log << sample.item<int>() << '\n' << std::flush;
    const torch::Tensor x = batch.unsqueeze(1) / 100;
    return torch::mse_loss(model->forward(x), x.sin()) / (now && mode == "nan" ? 0.0 : 1.0);
  });
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv, argv + argc);
  const std::string& mode = arguments.at(1);
  const ds::RunOptions options{.nproc = std::stoi(arguments.at(3)),
                               .device = ds::DeviceChoice::cpu,
                               .timeout = std::chrono::seconds{mode == "stall" ? 10 : 100}};
  return ds::run(argc, argv, options, [&](const ds::World& world) {
    if (mode == "ddp") return train_like_python(world, arguments[2]);
    if (mode == "show") return show(arguments[2]);
    if (mode == "step") return step_from(arguments[2]);
    if (mode == "score") return score(world, arguments[2]);
    train_with_fault(world, arguments[2], mode, argc > 4 ? std::stoi(arguments[4]) : -1);
  });
}
