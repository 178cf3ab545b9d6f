#pragma once

#ifdef USE_C10D_NCCL
#include <c10/cuda/CUDAFunctions.h>
#endif

#include "temporary_folder.hpp"
#include "torch_support.hpp"

// These tests run in real processes: main.cpp starts several ranks, and each runs the same cases.
// A suite named "N ranks" needs exactly that many, and the rest run at any world size.

const ds::World& world();

/// A folder that all ranks know by the same name, and the leader removes.
class SharedFolder {
 public:
  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  TemporaryFolder own_;
  std::string path_ = world().broadcast(own_.path());
};

inline torch::Tensor flat_weights(const torch::nn::Module& model) {
  return torch::nn::utils::parameters_to_vector(model.parameters()).detach().cpu().clone();
}

inline double distance(const torch::Tensor& a, const torch::Tensor& b) {
  return (a.cpu() - b.cpu()).abs().max().item<double>();
}

inline bool same_on_all_ranks(const torch::Tensor& tensor) {
  return distance(world().all_gather(tensor), tensor) == 0;
}

/// A small network with the same weights wherever it is made.
inline torch::nn::Sequential make_network() {
  torch::manual_seed(1);
  torch::nn::Sequential network{torch::nn::Linear{3, 8}, torch::nn::Tanh{},
                                torch::nn::Linear{8, 1}};
  network->to(world().device());
  return network;
}

using Point = std::pair<std::array<float, 3>, std::array<float, 1>>;
using Points = std::pair<torch::Tensor, torch::Tensor>;

inline std::vector<Point> make_points(int count, std::uint64_t seed = 0) {
  std::vector<Point> points(static_cast<std::size_t>(count));
  ds::Random random{seed};
  for (auto& [x, y] : points) {
    for (float& value : x) value = static_cast<float>(random.uniform() - 0.5);
    y[0] = x[0] - (2 * x[1] * x[2]) + static_cast<float>(random.uniform());
  }
  return points;
}

template <class Source>
auto sharded(Source&& source, int batch) {
  return std::forward<Source>(source) | ds::RankShard<>{} | ds::Batch{batch} | ds::ToTensor{};
}

inline auto squared_error(torch::nn::Sequential& network) {
  return [&network](const Points& batch) {
    const torch::Device device = network->parameters().front().device();
    return torch::mse_loss(network->forward(batch.first.to(device)), batch.second.to(device));
  };
}

/// That network with plain SGD, ready to train.
struct Run {
  torch::nn::Sequential network = make_network();
  torch::optim::SGD sgd{network->parameters(), 0.01};

  auto fit(ds::FitOptions options, const auto&... pipelines) {
    options.run_ahead = options.run_ahead.value_or(false);
    return ds::Trainer{world(), *network, sgd, options}.fit(pipelines..., squared_error(network));
  }
};
