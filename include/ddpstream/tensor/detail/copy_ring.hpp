#pragma once

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include <ATen/core/Tensor.h>

#include "ddpstream/core/index.hpp"

namespace ddpstream::detail {

/// Copies tensors of any size through a ring of staging buffers. It fills one buffer while the
/// others are in flight, and reuses a buffer only after its copy has finished. Not thread-safe.
///
/// `Link` provides `buffer(bytes)`, `target_for(tensor)` and `start(from, to)`, which starts a copy
/// and returns an event to `synchronize()` with.
template <class Link>
class CopyRing {
 public:
  CopyRing(Link link, Index slots, Index slot_bytes)
      : link_{std::move(link)}, slots_(to_size(slots)), slot_bytes_{slot_bytes} {}

  /// `tensor` may be modified as soon as this returns. The result is complete after `finish`.
  at::Tensor send(const at::Tensor& tensor) {
    const at::Tensor source = tensor.detach().contiguous();
    const at::Tensor target = link_.target_for(source);
    const auto bytes = static_cast<Index>(source.nbytes());
    for (Index done = 0; done < bytes; done += slot_bytes_) {
      const Index size = std::min(slot_bytes_, bytes - done);
      Slot& slot = slots_[turn_++ % slots_.size()];
      slot.wait();
      if (!slot.buffer.defined()) slot.buffer = link_.buffer(slot_bytes_);
      std::memcpy(slot.buffer.data_ptr(), static_cast<const char*>(source.data_ptr()) + done,
                  to_size(size));
      slot.copy.emplace(link_.start(slot.buffer.narrow(0, 0, size),
                                    target.view({-1}).view(at::kByte).narrow(0, done, size)));
    }
    return target;
  }

  void finish() {
    for (Slot& slot : slots_) slot.wait();
  }

 private:
  struct Slot {
    at::Tensor buffer;
    std::optional<decltype(std::declval<Link&>().start(buffer, buffer))> copy;

    void wait() {
      if (copy) copy->synchronize();
      copy.reset();
    }
  };

  Link link_;
  std::vector<Slot> slots_;
  Index slot_bytes_;
  std::size_t turn_ = 0;
};

}  // namespace ddpstream::detail
