#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/ddp/detail/launcher_env.hpp"
#include "ddpstream/ddp/detail/process_groups.hpp"
#include "ddpstream/ddp/world.hpp"  // NOLINT(*-include-cycle)

namespace ddpstream {
namespace detail {

DDPSTREAM_INLINE ProcessGroups* process_groups_of(const World& world) {
  return world.groups_.get();
}

inline at::Device choose_device(DeviceChoice choice, Index local_rank) {
  const Index gpus = choice == DeviceChoice::cpu ? 0 : gpu_count();
  if (gpus == 0 && choice != DeviceChoice::cpu && at::detail::getCUDAHooks().hasCUDA()) {
    fail({"there is a GPU, but this program was built without NCCL; define USE_C10D_NCCL, ",
          "or ask for the CPU"});
  }
  if (gpus == 0 && choice != DeviceChoice::cuda) return at::kCPU;
  if (gpus == 0) {
    fail({"CUDA was asked for, but there is no GPU or LibTorch has no CUDA; use the CPU"});
  }
  return {at::kCUDA, static_cast<c10::DeviceIndex>(gpu_of(local_rank, gpus))};
}

}  // namespace detail

template <class Start>
World::Pending World::collective(const at::Tensor& tensor, const Start& start) const {
  Pending pending;
  if (!groups_) return pending;
  if (!tensor.is_cpu() && tensor.device() != device_) {
    detail::fail({"a tensor is on ", tensor.device().str(), " and this rank uses ", device_.str(),
                  "; move the model and the batch to world.device()"});
  }
  require_sound();
  c10::intrusive_ptr<c10d::Work> work;
  try {
    work = start(groups_->nccl && !tensor.is_cpu() ? groups_->nccl->backend() : *groups_->gloo);
  } catch (const c10::DistBackendError& error) {
    detail::fail({"NCCL cannot start a collective: ", error_message(error)});
  }
  pending.wait_ = [work, groups = groups_.get()] {
    try {
      if (work) work->wait();
    } catch (const std::exception& error) {
      groups->fail_with_cause(error_message(error).contains("Timed out"));
    }
  };
  return pending;
}

DDPSTREAM_INLINE World::World(DeviceChoice choice, std::chrono::seconds timeout)
    : launch_{detect_launch()}, device_{detail::choose_device(choice, launch_.local_rank)} {
  detail::at_least(1, "the timeout in seconds", timeout.count());
  if (device_.is_cuda()) detail::select_gpu(device_);
  if (size() == 1) return;
  groups_ = std::make_shared<detail::ProcessGroups>(shard(), device_, timeout);
  if (device_.is_cuda()) all_reduce(at::zeros({1}, device_));
}

DDPSTREAM_INLINE std::string World::describe() const {
  const char* backend = device_.is_cuda() ? " over NCCL" : " over Gloo";
  const bool local = detail::variable(detail::report_variable) != nullptr;
  return detail::join({"world size ", size(), " (", local ? "started by nproc" : launch_.origin,
                       ") on ", device_.is_cuda() ? "CUDA" : "CPU", size() > 1 ? backend : ""});
}

DDPSTREAM_INLINE World::Pending World::start_all_reduce(const at::Tensor& tensor) const {
  std::vector tensors{tensor};
  return collective(tensor, [&](c10d::Backend& backend) { return backend.allreduce(tensors); });
}

DDPSTREAM_INLINE void World::broadcast(const at::Tensor& tensor) const {
  const at::NoGradGuard no_grad;
  std::vector tensors{tensor.detach().contiguous()};
  collective(tensor, [&](c10d::Backend& backend) { return backend.broadcast(tensors); }).wait();
  if (!tensor.is_contiguous()) tensor.copy_(tensors.front());
}

DDPSTREAM_INLINE std::string World::broadcast(std::string text) const {
  const at::Tensor size = at::full({1}, detail::length(text), at::kLong);
  broadcast(size);
  text.resize(detail::to_size(size.item<std::int64_t>()));
  if (!text.empty()) broadcast(at::from_blob(text.data(), {detail::length(text)}, at::kByte));
  return text;
}

DDPSTREAM_INLINE at::Tensor World::all_gather(const at::Tensor& tensor) const {
  const at::Tensor all = at::stack(std::vector(detail::to_size(size()), tensor.detach()));
  std::vector inputs{tensor.detach().contiguous()};
  std::vector<std::vector<at::Tensor>> outputs{all.unbind()};
  if (tensor.numel() == 0) return all;
  collective(tensor, [&](c10d::Backend& backend) {
    return backend.allgather(outputs, inputs);
  }).wait();
  return all;
}

DDPSTREAM_INLINE std::vector<std::string> World::all_gather(std::string text) const {
  const at::Tensor sizes = all_gather(at::full({}, detail::length(text), at::kLong));
  text.resize(detail::to_size(sizes.max().item<std::int64_t>()) + 1);
  const at::Tensor all = all_gather(at::from_blob(text.data(), {detail::length(text)}, at::kChar));
  std::vector<std::string> texts;
  texts.reserve(detail::to_size(size()));
  for (Index rank = 0; rank < size(); ++rank) {
    texts.emplace_back(static_cast<const char*>(all[rank].data_ptr()),
                       detail::to_size(sizes[rank].item<std::int64_t>()));
  }
  return texts;
}

DDPSTREAM_INLINE bool World::any(bool flag) const {
  const at::Tensor count = at::full({1}, flag ? 1 : 0, at::kLong);
  all_reduce(count);
  return count.item<std::int64_t>() > 0;
}

DDPSTREAM_INLINE void World::require_sound() const {
  if (groups_ && groups_->nccl && groups_->nccl->failed())
    groups_->fail_with_cause(groups_->nccl->timed_out());
}

}  // namespace ddpstream
