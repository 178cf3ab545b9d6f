#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <mutex>
#include <new>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/linkage.hpp"

namespace ddpstream::detail {

/// Recycles the memory of large batches. The allocator would hand buffers of that size back to the
/// kernel, and fault every page in again for the next batch.
///
/// A buffer returns only when its last owner is gone, on whichever thread that is.
class BufferPool {
 public:
  /// Uninitialised bytes, aligned for any vector instruction.
  DDPSTREAM_LAZY
  static std::shared_ptr<void> allocate(std::size_t bytes) {
    if (bytes < least_pooled) return fresh(bytes);
    // It lasts until the thread and all its batches have gone.
    thread_local const auto local = std::make_shared<BufferPool>();
    return {local->take(bytes).release(),
            [pool = local, bytes](void* memory) { pool->give_back({Memory{memory}, bytes}); }};
  }

  DDPSTREAM_LAZY
  BufferPool() { free_.reserve(most_free + 1); }

 private:
  static constexpr std::size_t least_pooled = 65'536;
  static constexpr std::size_t most_free = 8;
  static constexpr std::align_val_t alignment{64};

  struct Delete {
    void operator()(void* memory) const { ::operator delete(memory, alignment); }
  };
  using Memory = std::unique_ptr<void, Delete>;

  struct Buffer {
    Memory memory;
    std::size_t bytes;
  };

  static Memory fresh(std::size_t bytes) { return Memory{::operator new(bytes, alignment)}; }

  /// The latest is likeliest to be in the processor's cache. With none of this size the oldest
  /// goes, so that batches of changing size leave little behind.
  DDPSTREAM_LAZY
  Memory take(std::size_t bytes) {
    const std::scoped_lock lock{mutex_};
    const auto found =
        std::ranges::find_if(free_, [&](const Buffer& buffer) { return buffer.bytes == bytes; });
    if (found == free_.end()) {
      if (!free_.empty()) free_.pop_back();
      return fresh(bytes);
    }
    Memory memory = std::move(found->memory);
    free_.erase(found);
    return memory;
  }

  DDPSTREAM_LAZY
  void give_back(Buffer buffer) {
    const std::scoped_lock lock{mutex_};
    free_.insert(free_.begin(), std::move(buffer));
    if (free_.size() > most_free) free_.pop_back();
  }

  std::mutex mutex_;
  std::vector<Buffer> free_;  // The latest first.
};

}  // namespace ddpstream::detail
