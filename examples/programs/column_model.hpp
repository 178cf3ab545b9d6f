#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "model.hpp"
#include "samples.hpp"

/// The model for columns with roles. Each category has an embedding, an LSTM reads the window, and
/// a perceptron reads its last output, the known future and the statics. Plain rows need no LSTM,
/// and a categorical list of theirs is the mean of its embeddings.
///
/// Its members mean what those of `Model` do, for outputs of [batch, targets, labels].
class ColumnModel : public torch::nn::Module {
  using Names = std::vector<std::string>;
  using Windows = ds::ColumnBatch<ds::ColumnBlock>;
  using Rows = ds::RecordBatch<ds::ColumnBlock>;

 public:
  /// The moments of the labels end the `measured` ones, if there are any. They are saved with the
  /// weights.
  ColumnModel(ModelSpec spec, double dropout, ds::ColumnSummary columns,
              std::span<const ds::Moments> measured)
      : spec_{std::move(spec)},
        columns_{std::move(columns)},
        mean_{register_buffer("mean", torch::zeros({labels()}))},
        deviation_{register_buffer("deviation", torch::ones({labels()}))} {
    if (!measured.empty() && !spec_.binary() && spec_.scale.empty()) {
      for (ds::Index i = 0; const ds::Moments& label : measured.last(spec_.columns.labels.size())) {
        mean_[i] = label.mean;
        deviation_[i++] = label.deviation;
      }
    }
    ds::Index inputs = add_inputs(columns_.x, columns_.cat);
    for (const std::string& name : spec_.features) {
      if (spec_.is_categorical(name) && !std::ranges::contains(columns_.cat, name))
        lists_.push_back(name);
    }
    inputs += add_inputs({}, lists_);
    if (spec_.form() == Form::columns) {
      lstm_ = register_module("lstm", make_lstm(spec_, inputs + 1, dropout));
      const ds::Index ahead = spec_.horizon + spec_.targets - 1;
      inputs = spec_.hidden + (ahead * (add_inputs(columns_.future_x, columns_.future_cat) + 1));
      inputs += add_inputs(columns_.static_x, columns_.static_cat);
    }
    namespace nn = torch::nn;
    const ds::Index hidden = spec_.hidden;
    head_ = register_module(
        "head", nn::Sequential{nn::Linear{inputs, hidden}, nn::ReLU{}, nn::Linear{hidden, hidden},
                               nn::ReLU{}, nn::Linear{hidden, spec_.targets * labels()}});
  }

  torch::Tensor forward(const Windows& b) {
    const auto masked = [](const torch::Tensor& rows, const torch::Tensor& mask) {
      return torch::cat({rows, mask.unsqueeze(-1).to(torch::kFloat)}, -1);
    };
    const torch::Tensor past = masked(embedded(b.x, b.cat, columns_.cat), b.mask);
    const torch::Tensor future = embedded(b.future_x, b.future_cat, columns_.future_cat);
    return head(torch::cat(
        {std::get<0>(lstm_->forward(past)).select(1, -1), masked(future, b.future_mask).flatten(1),
         embedded(b.static_x, b.static_cat, columns_.static_cat)},
        1));
  }

  torch::Tensor forward(const Rows& b) {
    std::vector parts{embedded(b.x, b.cat, columns_.cat)};
    for (const std::string& name : lists_) {
      const auto& [codes, lengths] = b.lists.at(name);
      parts.push_back(embeddings_.at(name)(codes).sum(1) /
                      lengths.clamp_min(1).unsqueeze(1).to(codes.device()));
    }
    return head(torch::cat(parts, 1));
  }

  [[nodiscard]] torch::Tensor prediction(const auto& batch, const torch::Tensor& output) const {
    if (spec_.binary()) return output.sigmoid();
    return in_own_units(batch, (output * deviation_) + mean_);
  }

  [[nodiscard]] ds::Output scored(const auto& batch, const torch::Tensor& output) const {
    const torch::Tensor y = batch.y.reshape_as(output);
    const torch::Tensor losses = spec_.binary() ? torch::binary_cross_entropy_with_logits(
                                                      output, y, {}, {}, at::Reduction::None)
                                                : (output - ((y - mean_) / deviation_)).square();
    return ds::Output::weighted(losses, batch.y_weight(),
                                prediction(batch, output.detach()).flatten(),
                                in_own_units(batch, y).flatten());
  }

  [[nodiscard]] std::optional<std::string> infinity_in(const auto& batch) const {
    std::vector parts{std::pair{batch.x, &columns_.x}};
    if constexpr (requires { batch.future_x; }) {
      parts.insert(parts.end(),
                   {{batch.future_x, &columns_.future_x}, {batch.static_x, &columns_.static_x}});
    }
    parts.emplace_back(batch.y, &columns_.y);
    for (const std::pair<torch::Tensor, const Names*>& part : parts) {
      if (std::isfinite(part.first.sum().item<double>())) continue;
      const torch::Tensor places = part.first.isfinite().logical_not().nonzero();
      if (places.size(0) == 0) continue;
      const auto place = [&](int axis) {
        return static_cast<std::size_t>(places[0][axis].item<ds::Index>());
      };
      return "column \"" + part.second->at(place(-1)) + "\" is infinite as a float32 for " +
             name_of(samples_in(batch)[place(0)]) + "; fix it, or give it as a null mark";
    }
    return std::nullopt;
  }

 private:
  [[nodiscard]] ds::Index labels() const { return std::ssize(spec_.columns.labels); }

  /// Makes the embeddings that are still missing, and returns the width of such a row.
  ds::Index add_inputs(const Names& numbers, const Names& categories) {
    ds::Index width = std::ssize(numbers);
    for (const std::string& column : categories) {
      const ds::Index codes = columns_.vocabulary.size(column);
      const ds::Index size = std::min<ds::Index>(codes, 16);
      width += size;
      const auto shared = spec_.columns.same_codes.find(column);
      const std::string& owner = shared != spec_.columns.same_codes.end() ? shared->second : column;
      if (embeddings_.contains(owner)) embeddings_.emplace(column, embeddings_.at(owner));
      if (embeddings_.contains(column)) continue;
      // Code 0 stays at zero, in the middle of the others, as training may never show it.
      const torch::nn::Embedding embedding{torch::nn::EmbeddingOptions{codes, size}.padding_idx(0)};
      embedding->weight.detach().mul_(0.1);
      embeddings_.emplace(
          column, register_module("embedding" + std::to_string(embeddings_.size()), embedding));
      embeddings_.emplace(owner, embedding);
    }
    return width;
  }

  torch::Tensor embedded(const torch::Tensor& numbers, const torch::Tensor& codes,
                         const Names& columns) {
    std::vector parts{numbers};
    for (ds::Index i = 0; const std::string& column : columns)
      parts.push_back(embeddings_.at(column)(codes.select(-1, i++)));
    return torch::cat(parts, -1);
  }

  torch::Tensor head(const torch::Tensor& inputs) {
    return head_->forward(inputs).to(torch::kFloat).view({-1, spec_.targets, labels()});
  }

  [[nodiscard]] torch::Tensor in_own_units(const auto& batch, const torch::Tensor& y) const {
    if constexpr (requires { batch.unscale(y); }) {
      if (!spec_.scale.empty()) return batch.unscale(y);
    }
    return y;
  }

  ModelSpec spec_;
  ds::ColumnSummary columns_;
  Names lists_;
  torch::Tensor mean_;
  torch::Tensor deviation_;
  std::map<std::string, torch::nn::Embedding> embeddings_;
  torch::nn::LSTM lstm_{nullptr};
  torch::nn::Sequential head_{nullptr};
};

/// The model that suits some samples.
template <class Samples>
auto model_for(const Samples& samples, const ModelSpec& spec, double dropout,
               const ds::Normalization& measured) {
  if constexpr (has_roles<Samples>) {
    return ColumnModel{spec, dropout, ds::columns_of(samples), measured.features};
  } else {
    return Model{spec, dropout, measured};
  }
}
