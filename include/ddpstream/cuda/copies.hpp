#pragma once

#include <optional>

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include "ddpstream/core/index.hpp"

// Asynchronous copies between the host and a GPU. They use LibTorch's device-neutral streams and
// events, so they compile without CUDA. They rely on these facts:
//
// - A `non_blocking` copy is only queued, on the current stream, if the host's side is pinned. A
//   copy from other memory waits for that whole stream. One to the host pins its own result.
// - The pinned allocator records an event with each such copy, and reuses a freed buffer only after
//   it. Nothing stops its owner from overwriting it sooner.
// - The GPU's allocator reuses freed memory at once on the stream that it was allocated on, and
//   waits for another stream only if `record_stream` has named that.
// - A stream from the pool does not synchronise with the default stream.
namespace ddpstream::detail {

inline c10::Stream current_stream(at::Device device) {
  return c10::impl::VirtualGuardImpl{device.type()}.getStream(device);
}

inline c10::Event event_on(c10::Stream stream) {
  c10::Event event{stream.device_type()};
  event.record(stream);
  return event;
}

/// Queues a copy of a small tensor to `device` on the current stream.
inline at::Tensor upload(const at::Tensor& host, at::Device device) {
  if (device.is_cpu()) return host;
  return host.pin_memory().to(host.options().device(device), /*non_blocking=*/true);
}

/// An asynchronous copy of a small tensor to the host.
class Download {
 public:
  explicit Download(const at::Tensor& tensor)
      : host_{tensor.to(tensor.options().device(at::kCPU), /*non_blocking=*/true)} {
    if (!tensor.is_cpu()) arrival_.emplace(event_on(current_stream(tensor.device())));
  }

  /// Waits for this copy only, and not for work that was queued after it.
  [[nodiscard]] const at::Tensor& wait() const {
    if (arrival_) arrival_->synchronize();
    return host_;
  }

 private:
  at::Tensor host_;
  std::optional<c10::Event> arrival_;
};

/// A `CopyRing`'s link to a GPU: a side stream, separate from the one that uses the tensors.
class GpuLink {
 public:
  explicit GpuLink(c10::Stream user)
      : user_{user},
        side_{c10::impl::VirtualGuardImpl{user.device_type()}.getStreamFromGlobalPool(
            user.device())} {}

  [[nodiscard]] at::Tensor buffer(Index bytes) const {
    const c10::StreamGuard guard{side_};  // Else pinning creates a context on GPU 0.
    return at::empty({bytes}, at::dtype(at::kByte).pinned_memory(true));
  }

  [[nodiscard]] at::Tensor target_for(const at::Tensor& host) const {
    const c10::StreamGuard guard{side_};
    at::Tensor target = at::empty(host.sizes(), host.options().device(side_.device()));
    target.record_stream(user_);
    return target;
  }

  [[nodiscard]] c10::Event start(const at::Tensor& from, const at::Tensor& to) const {
    const c10::StreamGuard guard{side_};
    to.copy_(from, /*non_blocking=*/true);
    return event_on(side_);
  }

 private:
  c10::Stream user_;
  c10::Stream side_;
};

}  // namespace ddpstream::detail
