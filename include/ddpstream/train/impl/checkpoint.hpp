#pragma once

#include <memory>
#include <sstream>
#include <utility>
#include <vector>

#include <torch/serialize/archive.h>

#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/io/storage.hpp"
#include "ddpstream/tensor/detail/archive.hpp"
#include "ddpstream/train/checkpoint.hpp"  // NOLINT(*-include-cycle)
#include "ddpstream/train/detail/seal.hpp"

namespace ddpstream {
namespace detail {

DDPSTREAM_INLINE c10::impl::GenericDict make_dict() {
  return c10::impl::GenericDict{c10::StringType::get(), c10::AnyType::get()};
}

DDPSTREAM_INLINE std::map<std::string, at::Tensor> weights_of(const torch::nn::Module& model) {
  std::map<std::string, at::Tensor> weights;
  for (const auto& items : {model.named_parameters(), model.named_buffers()}) {
    for (const auto& item : items) {
      if (item.value().defined()) weights.emplace(item.key(), item.value());
    }
  }
  return weights;
}

DDPSTREAM_INLINE at::Tensor moments_tensor(const Normalization& normalization) {
  std::vector<double> values;
  for (const Moments& feature : normalization.features) {
    values.insert(values.end(), {feature.mean, feature.deviation});
  }
  values.insert(values.end(), {normalization.label.mean, normalization.label.deviation});
  return at::tensor(values, at::kDouble).view({-1, 2});
}

}  // namespace detail

DDPSTREAM_INLINE Checkpoint::Checkpoint(std::string_view bytes, std::string origin)
    : origin_{std::move(origin)} {
  detail::check_seal(bytes, origin_);
  entries_ = detail::from_archive(bytes).toGenericDict();
}

DDPSTREAM_INLINE Checkpoint Checkpoint::load(const std::filesystem::path& path) {
  return {detail::read_file(path), path.native()};
}

DDPSTREAM_INLINE Checkpoint Checkpoint::load_best(const std::filesystem::path& path) {
  if (detail::size_of_file(path)) return load(path);
  const auto best = detail::path_in(path, "best.pt");
  return load(detail::size_of_file(best) ? best : detail::path_in(path, "last.pt"));
}

DDPSTREAM_INLINE std::optional<Checkpoint> Checkpoint::load_last(
    const std::filesystem::path& folder) {
  const auto last = detail::path_in(folder, "last.pt");
  return detail::size_of_file(last) ? std::optional{load(last)} : std::nullopt;
}

DDPSTREAM_INLINE std::string Checkpoint::bytes() const {
  return detail::sealed(detail::to_archive(entries_));
}

DDPSTREAM_INLINE void Checkpoint::save(const std::filesystem::path& path) const {
  detail::write_atomically(path, bytes());
}

DDPSTREAM_INLINE void Checkpoint::put(const std::string& name, const c10::IValue& value) {
  entries_.insert_or_assign(name, value.deepcopy());
}

DDPSTREAM_INLINE c10::IValue Checkpoint::get(const std::string& name) const {
  if (!entries_.contains(name)) detail::fail({origin_, ": the checkpoint has no \"", name, "\""});
  return entries_.at(name);
}

DDPSTREAM_INLINE void Checkpoint::put(const std::string& name, const torch::nn::Module& model) {
  auto weights = detail::make_dict();
  for (const auto& [key, tensor] : detail::weights_of(model)) {
    weights.insert(key, tensor.detach().to(at::kCPU, tensor.scalar_type(), false, true));
  }
  entries_.insert_or_assign(name, weights);
}

DDPSTREAM_INLINE void Checkpoint::restore(const std::string& name,
                                          const torch::nn::Module& model) const {
  const auto saved = get(name).toGenericDict();
  const auto weights = detail::weights_of(model);
  const auto refuse = [&](const std::string& difference) {
    detail::fail({origin_, ": the checkpoint is for another model: ", difference});
  };
  for (const auto& [key, tensor] : weights) {
    if (!saved.contains(key)) refuse("it has no " + key);
    const auto sizes = saved.at(key).toTensor().sizes().vec();
    if (tensor.sizes() == sizes) continue;
    refuse(c10::str(key, " is ", at::IntArrayRef{sizes}, " there and ", tensor.sizes(), " here"));
  }
  if (saved.size() != weights.size()) refuse("it has more weights");
  const at::NoGradGuard no_grad;
  for (const auto& [key, tensor] : weights) tensor.copy_(saved.at(key).toTensor());
}

DDPSTREAM_INLINE void Checkpoint::put(const std::string& name,
                                      const torch::optim::Optimizer& optimizer) {
  torch::serialize::OutputArchive archive;
  optimizer.save(archive);
  std::ostringstream out;
  archive.save_to(out);
  std::string text = std::move(out).str();
  put(name, at::from_blob(text.data(), {detail::length(text)}, at::kByte));
}

DDPSTREAM_INLINE void Checkpoint::restore(const std::string& name,
                                          torch::optim::Optimizer& optimizer) const {
  const at::Tensor text = get(name).toTensor();
  torch::serialize::InputArchive archive;
  archive.load_from(static_cast<const char*>(text.data_ptr()), detail::to_size(text.numel()),
                    optimizer.param_groups().at(0).params().at(0).device());
  // Loading would also bring back the old settings, and silently undo those of this run.
  std::vector<std::unique_ptr<torch::optim::OptimizerOptions>> settings;
  settings.reserve(optimizer.param_groups().size());
  for (const auto& group : optimizer.param_groups()) settings.push_back(group.options().clone());
  optimizer.load(archive);
  for (std::size_t i = 0; i < settings.size(); ++i)
    optimizer.param_groups()[i].set_options(std::move(settings[i]));
}

DDPSTREAM_INLINE void Checkpoint::put(const std::string& name, const Normalization& normalization) {
  put(name, detail::moments_tensor(normalization));
}

DDPSTREAM_INLINE void Checkpoint::restore(const std::string& name,
                                          Normalization& normalization) const {
  const at::Tensor tensor = get(name).toTensor();
  const auto rows = tensor.accessor<double, 2>();
  normalization.features.clear();
  for (Index i = 0; i < rows.size(0); ++i) {
    normalization.features.push_back({.mean = rows[i][0], .deviation = rows[i][1]});
  }
  normalization.label = normalization.features.back();
  normalization.features.pop_back();
}

DDPSTREAM_INLINE void Checkpoint::put(const std::string& name, const Vocabulary& vocabulary) {
  entries_.insert_or_assign(name, vocabulary.to_string());
}

DDPSTREAM_INLINE void Checkpoint::restore(const std::string& name, Vocabulary& vocabulary) const {
  vocabulary = Vocabulary::parse(get(name).toStringRef());
}

DDPSTREAM_INLINE void Checkpoint::put(const std::string& name, const Metadata& metadata) {
  auto texts = detail::make_dict();
  for (const auto& [key, text] : metadata) texts.insert(key, text);
  entries_.insert_or_assign(name, texts);
}

DDPSTREAM_INLINE void Checkpoint::restore(const std::string& name, Metadata& metadata) const {
  metadata.clear();
  for (const auto& entry : get(name).toGenericDict()) {
    metadata.emplace(entry.key().toStringRef(), entry.value().toStringRef());
  }
}

}  // namespace ddpstream
