// The model and the optimizer of examples/jobs/churn.cpp, with LibTorch alone.
#include <torch/torch.h>

namespace nn = torch::nn;

namespace {

struct Churn : nn::Module {
  nn::LSTM lstm = register_module(
      "lstm", nn::LSTM{nn::LSTMOptions{15, 16}.num_layers(5).dropout(0.5).batch_first(true)});
  nn::BatchNorm1d norm = register_module("norm", nn::BatchNorm1d{16});
  nn::Linear head = register_module("head", nn::Linear{16, 1});

  torch::Tensor forward(const torch::Tensor& x) {
    return head(norm(std::get<0>(lstm->forward(x)).select(1, -1)));
  }
};

}  // namespace

int main() {
  Churn model;
  torch::optim::Adam adam{model.parameters(), 1e-3};
  const auto logits = model.forward(torch::zeros({2, 14, 15}));
  torch::binary_cross_entropy_with_logits(logits, torch::zeros({2, 1})).backward();
  adam.step();
  return 0;
}
