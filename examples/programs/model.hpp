#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <utility>

#include <torch/torch.h>

#include "model_spec.hpp"

inline torch::nn::LSTM make_lstm(const ModelSpec& spec, ds::Index inputs, double dropout) {
  return torch::nn::LSTM{torch::nn::LSTMOptions{inputs, spec.hidden}
                             .num_layers(spec.layers)
                             .dropout(spec.layers > 1 ? dropout : 0)  // Between layers
                             .batch_first(true)};
}

/// The model for windows of floats: an LSTM, BatchNorm on its last output, and a linear head.
class Model : public torch::nn::Module {
  using Batch = ds::WindowBatch<ds::TableBlock>;

 public:
  Model(ModelSpec spec, double dropout, const ds::Normalization& normalization)
      : spec_{std::move(spec)},
        label_{normalization.label},
        lstm_{register_module("lstm", make_lstm(spec_, std::ssize(spec_.features), dropout))},
        norm_{register_module("norm", torch::nn::BatchNorm1d{spec_.hidden})},
        head_{register_module("head", torch::nn::Linear{spec_.hidden, 1})} {}

  /// [batch, 1]: a logit, or a standardised label.
  torch::Tensor forward(const Batch& batch) {
    const torch::Tensor last = std::get<0>(lstm_->forward(batch.x)).select(1, -1);
    norm_->train(is_training() && last.size(0) > 1);  // One sample has no statistics of its own.
    return head_(norm_(last)).to(torch::kFloat);
  }

  /// The output as a probability, or in the label's own units.
  [[nodiscard]] torch::Tensor prediction(const Batch& /*batch*/,
                                         const torch::Tensor& output) const {
    return spec_.binary() ? output.sigmoid() : (output * label_.deviation) + label_.mean;
  }

  [[nodiscard]] ds::Output scored(const Batch& batch, const torch::Tensor& output) const {
    const torch::Tensor loss =
        spec_.binary() ? torch::binary_cross_entropy_with_logits(output, batch.y)
                       : torch::mse_loss(output, (batch.y - label_.mean) / label_.deviation);
    return {loss, prediction(batch, output.detach()), batch.y};
  }

  /// Names a feature that is infinite in a batch on the host, if any is.
  [[nodiscard]] std::optional<std::string> infinity_in(const Batch& batch) const {
    if (std::isfinite(batch.x.sum().item<double>())) return std::nullopt;
    for (const ds::TableWindow& rows : batch.windows) {
      for (const ds::TableRow row : rows) {
        const auto found =
            std::ranges::find_if(row.features, [](float x) { return std::isinf(x); });
        if (found == row.features.end()) continue;
        const auto column = static_cast<std::size_t>(found - row.features.begin());
        return "column \"" + spec_.features.at(column) +
               "\" is infinite as a float32 for the key \"" + rows.key().to_string() +
               "\", in the window up to " + rows.time().to_string() +
               "; fix it, or give it as a null mark";
      }
    }
    return std::nullopt;
  }

 private:
  ModelSpec spec_;
  ds::Moments label_;
  torch::nn::LSTM lstm_;
  torch::nn::BatchNorm1d norm_;
  torch::nn::Linear head_;
};
