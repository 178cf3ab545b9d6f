#pragma once

#include <chrono>
#include <cstdlib>
#include <exception>

#include <torch/version.h>
#if TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR < 207
#error "ddpstream: the ddp layer needs LibTorch 2.7 or later, and is tested from 2.10 on."
#endif

#include <c10/core/Device.h>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

#ifdef USE_C10D_NCCL
#include <c10/cuda/CUDAFunctions.h>
#if __has_include(<torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>)
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>
#else
#define DDPSTREAM_NCCL2  // LibTorch 2.16 has only this newer implementation.
#include <torch/csrc/distributed/c10d/nccl2/ProcessGroupNCCL.hpp>
#endif
#endif

#include "ddpstream/core/error.hpp"
#include "ddpstream/core/shard.hpp"

// What this relies on in ProcessGroupNCCL:
//
// - A collective runs on the group's own stream, after what the current stream has queued.
//   `Work::wait` makes the current stream wait for it, and not the host. Until then the group keeps
//   the tensors from the caching allocator.
// - All ranks must queue the same collectives in the same order. The first one connects them, and
//   has no timeout, so World makes it at once.
// - A watchdog thread looks for errors and timeouts. It sets `getError()`, sleeps for four times
//   TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC, and aborts the communicator. That frees a host which waits
//   for the GPU, but what was computed since is garbage. So ask `failed()` before trusting a
//   result.
// - The watchdog then ends the process too, unless TORCH_NCCL_ASYNC_ERROR_HANDLING is 2.
// - After a failure the group's threads may sleep for minutes, and its destructor joins them.
namespace ddpstream::detail {

inline Index gpu_count() {
#ifdef USE_C10D_NCCL
  return c10::cuda::device_count();
#else
  return 0;
#endif
}

/// Makes `device` this thread's current CUDA device.
inline void select_gpu([[maybe_unused]] c10::Device device) {
#ifdef USE_C10D_NCCL
  c10::cuda::set_device(device.index());
#endif
}

class NcclGroup {
 public:
#ifdef USE_C10D_NCCL
  NcclGroup(const c10::intrusive_ptr<c10d::Store>& store, Shard shard,
            [[maybe_unused]] c10::Device device, std::chrono::milliseconds timeout) {
#ifdef DDPSTREAM_NCCL2
    using c10d::nccl2::ProcessGroupNCCL;
#else
    using c10d::ProcessGroupNCCL;
#endif
    // These can only be set through the environment. Values that are already set are kept.
    // NOLINTBEGIN(concurrency-mt-unsafe)
    setenv("TORCH_NCCL_ASYNC_ERROR_HANDLING", "2", 0);
    setenv("TORCH_NCCL_DUMP_ON_TIMEOUT", "0", 0);
    setenv("TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC", "250", 0);
    // NOLINTEND(concurrency-mt-unsafe)
    auto options = ProcessGroupNCCL::Options::create();
    options->is_high_priority_stream = true;  // From another pool than ToDevice's streams.
    options->timeout = timeout;
    backend_ = c10::make_intrusive<ProcessGroupNCCL>(store, static_cast<int>(shard.rank()),
                                                     static_cast<int>(shard.world_size()), options);
#ifdef DDPSTREAM_NCCL2
    backend_->setBoundDeviceId(device);  // This makes its communicator.
#endif
  }
#else
  NcclGroup(const c10::intrusive_ptr<c10d::Store>& /*store*/, Shard /*shard*/,
            c10::Device /*device*/, std::chrono::milliseconds /*timeout*/) {
    fail({"this program was built without NCCL; build it against a CUDA LibTorch"});
  }
#endif

  NcclGroup(const NcclGroup&) = delete;
  NcclGroup(NcclGroup&&) = delete;
  NcclGroup& operator=(const NcclGroup&) = delete;
  NcclGroup& operator=(NcclGroup&&) = delete;

  /// Shutting down waits for what is queued, which after a failure may never end.
  ~NcclGroup() {
    try {
      if (!abandoned_ && std::uncaught_exceptions() == 0 && !failed()) {
        backend_->shutdown();
      } else {
        backend_.release()->abort();  // It is never destroyed.
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): every result has been read
    }
  }

  [[nodiscard]] c10d::Backend& backend() const { return *backend_; }
  [[nodiscard]] bool failed() const { return backend_->getError() != c10d::ErrorType::SUCCESS; }
  [[nodiscard]] bool timed_out() const { return backend_->getError() == c10d::ErrorType::TIMEOUT; }

  /// Makes the destructor abort the group, because this rank is exiting early.
  void abandon() { abandoned_ = true; }

 private:
  c10::intrusive_ptr<c10d::Backend> backend_;
  bool abandoned_ = false;
};

}  // namespace ddpstream::detail
