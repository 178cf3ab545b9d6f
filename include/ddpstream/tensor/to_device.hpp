#pragma once

#include <concepts>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <tuple>
#include <utility>

#include <ATen/Context.h>
#include <c10/core/DeviceGuard.h>

#include "ddpstream/core/stages/map.hpp"
#include "ddpstream/cuda/copies.hpp"
#include "ddpstream/tensor/collate.hpp"
#include "ddpstream/tensor/dataset.hpp"
#include "ddpstream/tensor/detail/copy_ring.hpp"
#include "ddpstream/tensor/window_batch.hpp"

namespace ddpstream {
namespace detail {

/// Calls `visit` with each tensor in a batch that belongs on the device.
template <class T, class Visit>
void for_each_tensor(T& batch, const Visit& visit) {
  const auto each = [&](auto&... parts) { (for_each_tensor(parts, visit), ...); };
  if constexpr (std::same_as<T, at::Tensor>) {
    visit(batch);
  } else if constexpr (requires { batch.tensors(); }) {
    std::apply(each, batch.tensors());
    if constexpr (std::derived_from<T, NamedColumns<at::Tensor>>) each(batch.columns);
    if constexpr (requires { batch.real_fields; }) each(batch.whole_fields, batch.real_fields);
  } else if constexpr (is_example<T>) {
    each(batch.data, batch.target);
  } else if constexpr (requires { typename T::mapped_type; }) {
    for (auto& entry : batch) each(entry.second);
  } else if constexpr (TupleLike<T>) {
    std::apply(each, batch);
  } else {
    static_assert(std::same_as<T, std::vector<std::string>>,
                  "ddpstream: ToDevice cannot find the tensors in this batch. Put it after "
                  "ToTensor, and give a struct of your own a member such as "
                  "auto tensors() { return std::tie(x, y); }");
  }
}

/// The current stream of a GPU, or nothing for the CPU.
inline std::optional<c10::Stream> stream_for(at::Device device) {
  if (device.is_cpu()) return std::nullopt;
  if (!device.is_cuda() || !at::hasCUDA()) {
    fail({"there is no GPU for the device ", device.str(),
          ", or LibTorch has no CUDA; use the CPU"});
  }
  at::globalContext().lazyInitDevice(at::kCUDA);
  return current_stream(device);
}

/// A pool with one `CopyRing` for each thread that copies concurrently. Rings outlast an epoch.
template <class Link>
class CopyRingPool {
 public:
  void copy_batch(auto& batch, const auto& make_link) {
    std::list<CopyRing<Link>> mine;
    if (const std::scoped_lock lock{mutex_}; !idle_.empty()) {
      mine.splice(mine.end(), idle_, idle_.begin());
    }
    if (mine.empty()) mine.emplace_back(make_link(), 4, Index{4} << 20);
    for_each_tensor(batch, [&](at::Tensor& tensor) {
      if (tensor.defined() && tensor.is_cpu()) tensor = mine.front().send(tensor);
    });
    mine.front().finish();
    const std::scoped_lock lock{mutex_};
    idle_.splice(idle_.end(), mine);
  }

 private:
  std::mutex mutex_;
  std::list<CopyRing<Link>> idle_;
};

}  // namespace detail

/// After `ToTensor`, moves each batch to a GPU. For the CPU it does nothing.
///
/// The thread that builds a batch also copies it, through 16 MiB of pinned buffers and on a side
/// stream, so workers upload the next batches while a step runs. Use the batches on the stream that
/// is current when this stage is constructed. `Padded::lengths` stays on the CPU, as LibTorch
/// requires.
class ToDevice : public Stage {
 public:
  explicit ToDevice(at::Device device) : stream_{detail::stream_for(device)} {}

  auto attach(const auto& pipeline) const {
    const auto pool = std::make_shared<detail::CopyRingPool<detail::GpuLink>>();
    return pipeline | Map{[pool, stream = stream_](auto batch) {
             if (!stream) return batch;
             // Destroying an event restores the current device, which in a new thread is GPU 0.
             const c10::DeviceGuard guard{stream->device()};
             pool->copy_batch(batch, [&] { return detail::GpuLink{*stream}; });
             return batch;
           }};
  }

 private:
  std::optional<c10::Stream> stream_;
};

}  // namespace ddpstream
