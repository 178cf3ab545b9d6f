#pragma once

#include <atomic>

#include "ddpstream/core/detail/order/plan.hpp"
#include "ddpstream/core/index.hpp"

namespace ddpstream {

namespace detail {

struct WorkerPool;

/// Whether the threads of an epoch have been told to stop. Sources then end early, since a thread
/// whose stages let nothing through would never come to a queue and find out there.
struct Cancelled {
  const std::atomic<bool>* flag = nullptr;

  explicit operator bool() const {
    return flag != nullptr && flag->load(std::memory_order_relaxed);
  }
};

}  // namespace detail

/// What a stage is told when it is opened.
struct Context {
  Index epoch = 0;
  Index worker = 0;  ///< Which worker this copy of a stream stage will run in.

  /// The library's own part, which may change between versions.
  struct Internal {
    detail::Plan plan;
    Index consumed = 0;
    bool will_be_read = true;  ///< False where a pipeline is opened only to count its samples.
    detail::EpochCounters* counters = nullptr;
    detail::WorkerPool* pool = nullptr;
    detail::Cancelled cancelled{};
    detail::ScanPart* scan_part = nullptr;
  } internal;
};

}  // namespace ddpstream
