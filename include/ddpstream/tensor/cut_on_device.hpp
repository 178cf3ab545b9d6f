#pragma once

#include <concepts>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include <ATen/TensorOperators.h>
#include <ATen/ops/empty.h>
#include <c10/core/InferenceMode.h>
#include <c10/core/StreamGuard.h>

#include "ddpstream/array/detail/device_block_cache.hpp"
#include "ddpstream/tensor/to_device.hpp"

namespace ddpstream {
namespace detail {

/// Carries out the plans of a `DeviceBlockCache`. All go on one stream in their order, so a block
/// is overwritten only after the gathers from it, and nothing needs an event or a wait.
class DeviceGather {
 public:
  DeviceGather(at::Device device, Index bytes, Normalization normalization)
      : stream_{stream_for(device)},
        device_{stream_ ? stream_->device() : device},
        cache_{bytes, std::move(normalization)} {}

  template <class Block>
  auto batch_of(std::vector<Window<Block>> windows) {
    const std::span<const Window<Block>> all{windows};
    const std::scoped_lock lock{mutex_};
    const c10::OptionalStreamGuard guard{stream_};
    decltype(Collate<Window<Block>>::apply(std::move(windows))) batch;
    std::vector<at::Tensor> parts;
    try {
      parts = carry_out(cache_.plan_for(all));
    } catch (...) {
      cache_.clear();
      throw;
    }
    assign_parts(batch, parts);
    if constexpr (HasColumns<Window<Block>>) {
      adopt_named(batch, Block::named_columns(Block::Refs::of(all)));
      for (auto& [name, column] : batch.columns) column = upload(column, device_);
    }
    batch.windows = std::move(windows);
    return batch;
  }

  [[nodiscard]] Index bytes_sent() const {
    const std::scoped_lock lock{mutex_};
    return cache_.bytes_sent();
  }

 private:
  static at::Tensor tensor_of(const AnyArray& part) {
    return std::visit([](const auto& array) { return as_tensor(array); }, part);
  }

  void write(Index row, const AnyParts& block) {
    const std::vector<DenseFormat::Cut>& cuts = cache_.format().cuts;
    for (std::size_t i = 0; i < cuts.size(); ++i) {
      const at::Tensor rows = tensor_of(block[cuts[i].part]).flatten(0, 1);
      if (i == held_.size()) {
        const c10::InferenceMode lasting{false};  // Or only that mode could write to it.
        std::vector<std::int64_t> shape = rows.sizes().vec();
        shape[0] = cache_.capacity();
        const at::Tensor all = at::empty(shape, rows.options().device(device_));
        held_.emplace_back(all,
                           all.slice(0, cuts[i].shift).unfold(0, cuts[i].count, 1).movedim(-1, 1));
      }
      held_[i]
          .first.narrow(0, row, rows.size(0))
          .copy_(stream_ ? rows.pin_memory() : rows, /*non_blocking=*/true);
    }
  }

  std::vector<at::Tensor> carry_out(const GatherPlan& plan) {
    for (const auto& [row, block] : plan.uploads) write(row, block);
    const DenseFormat& format = cache_.format();
    const bool cuts = plan.rows.size() > 0;
    std::vector<at::Tensor> parts(plan.parts.size());
    const at::Tensor rows = cuts ? upload(as_tensor(plan.rows), device_) : at::Tensor{};
    for (std::size_t i = 0; cuts && i < held_.size(); ++i)
      parts[format.cuts[i].part] = held_[i].second.index_select(0, rows);
    for (std::size_t i = 0; i < parts.size(); ++i) {
      if (!parts[i].defined()) parts[i] = upload(tensor_of(plan.parts[i]), device_);
    }
    if (cuts && format.scales) scale(parts);
    return parts;
  }

  void scale(const std::vector<at::Tensor>& parts) const {
    WindowParts<AnyTensor> batch;
    assign_parts(batch, parts);
    const at::Tensor center = batch.center.unsqueeze(1);
    const at::Tensor scale = batch.scale.unsqueeze(1);
    batch.y.sub_(center).div_(scale).masked_fill_(~batch.y_mask, 0);
    for (const auto& [column, label] : cache_.format().labels_in_x) {
      const at::Tensor x = batch.x.select(2, column);
      x.sub_(center.select(2, label)).div_(scale.select(2, label)).masked_fill_(x.isnan(), 0);
    }
  }

  std::optional<c10::Stream> stream_;
  at::Device device_;
  mutable std::mutex mutex_;
  DeviceBlockCache cache_;
  std::vector<std::pair<at::Tensor, at::Tensor>> held_;  // For each cut: all rows, and all windows.
};

}  // namespace detail

/// Stands for `ToTensor | Normalize | ToDevice` on a table's windows. It sends each block once, and
/// cuts the windows from it on the device. It has not yet run on a GPU, only on the CPU device.
///
/// The batches are for the stream that is current where this stage is made. Its copies share the
/// blocks, and so do the pipelines that have them.
class CutOnDevice : public Stage {
 public:
  struct Options {
    Index memory = Index{256} << 20;  ///< The bytes of the device that the blocks take.
    Normalization normalization{};
  };

  explicit CutOnDevice(at::Device device) : CutOnDevice{device, Options{}} {}
  CutOnDevice(at::Device device, Options options)
      : normalization_{options.normalization},
        cache_{std::make_shared<detail::DeviceGather>(
            device, detail::at_least(0, "the memory for blocks", options.memory),
            std::move(options.normalization))} {}

  template <class P>
  auto attach(const P& pipeline) const {
    Cut cut{.cache = cache_, .table = detail::TableBatches::of(pipeline)};
    cut.table.normalization = normalization_;
    return detail::then<detail::Transition{.rules = {detail::Rule::tensors_of_batches}}>(
        pipeline, std::move(cut));
  }

  /// All that has gone to the device so far.
  [[nodiscard]] Index bytes_sent() const { return cache_->bytes_sent(); }

 private:
  struct Cut {
    std::shared_ptr<detail::DeviceGather> cache;
    detail::TableBatches table;

    auto open(auto upstream, const Context& context) const {
      static_cast<void>(table.begin(context));
      return detail::map_samples(std::move(upstream), [this](auto windows, auto /*id*/) {
        return cache->batch_of(std::move(windows));
      });
    }
  };

  Normalization normalization_;
  std::shared_ptr<detail::DeviceGather> cache_;
};

}  // namespace ddpstream
