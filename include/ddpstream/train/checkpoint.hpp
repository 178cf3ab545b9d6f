#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include <torch/nn/module.h>
#include <torch/optim/optimizer.h>

#include "ddpstream/core/normalization.hpp"
#include "ddpstream/core/vocabulary.hpp"

namespace ddpstream {

using Metadata = std::map<std::string, std::string>;

namespace detail {

c10::impl::GenericDict make_dict();

/// A module's parameters and buffers, under the names that Python's `state_dict` gives them.
std::map<std::string, at::Tensor> weights_of(const torch::nn::Module& model);

at::Tensor moments_tensor(const Normalization& normalization);

}  // namespace detail

/// Named values in one file, which is written atomically and rejected if it is corrupt.
///
/// Python reads it as a dict with `torch.load(path, weights_only=True)`. `put` copies its argument;
/// `restore` writes into an object of the same shape, on any device.
class Checkpoint {
 public:
  Checkpoint() = default;

  /// From the bytes of a file. `origin` names it in errors.
  Checkpoint(std::string_view bytes, std::string origin);

  /// Here and in `save`, the path may be `s3://bucket/key` if the table layer is enabled.
  static Checkpoint load(const std::filesystem::path& path);

  /// The best checkpoint in a trainer's output folder, or its last if no epoch has ended yet. A
  /// path that is itself a checkpoint gives that.
  static Checkpoint load_best(const std::filesystem::path& path);
  /// The `last.pt` in a trainer's output folder, or nullopt if the run has not saved one.
  static std::optional<Checkpoint> load_last(const std::filesystem::path& folder);

  [[nodiscard]] std::string bytes() const;
  void save(const std::filesystem::path& path) const;

  /// A number, a string, a CPU tensor, or a tuple or dict of those.
  void put(const std::string& name, const c10::IValue& value);

  [[nodiscard]] c10::IValue get(const std::string& name) const;

  void put(const std::string& name, const torch::nn::Module& model);

  void restore(const std::string& name, const torch::nn::Module& model) const;

  /// The optimizer's state, such as Adam's moments, as the bytes of LibTorch's own archive.
  /// Restoring it leaves the learning rate and the other settings as they are.
  void put(const std::string& name, const torch::optim::Optimizer& optimizer);

  void restore(const std::string& name, torch::optim::Optimizer& optimizer) const;

  /// A float64 tensor of [features + 1, 2]: each feature's mean and deviation, then the label's.
  void put(const std::string& name, const Normalization& normalization);

  void restore(const std::string& name, Normalization& normalization) const;

  /// Stored as text. The trainer saves its training pipeline's vocabulary as "vocabulary".
  void put(const std::string& name, const Vocabulary& vocabulary);
  void restore(const std::string& name, Vocabulary& vocabulary) const;

  void put(const std::string& name, const Metadata& metadata);

  void restore(const std::string& name, Metadata& metadata) const;

  /// The path that it was loaded from.
  [[nodiscard]] const std::string& origin() const { return origin_; }

 private:
  std::string origin_ = "a new checkpoint";
  c10::impl::GenericDict entries_ = detail::make_dict();
};

}  // namespace ddpstream

#ifndef DDPSTREAM_COMPILED
#include "ddpstream/train/impl/checkpoint.hpp"
#endif
