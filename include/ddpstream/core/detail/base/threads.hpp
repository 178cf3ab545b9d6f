#pragma once

#include <algorithm>
#include <system_error>
#include <thread>

#include "ddpstream/core/error.hpp"

namespace ddpstream::detail {

/// Calls `start`, which starts threads. If that fails, the error says that a thread was the cause.
template <class Start>
auto starting_threads(const Start& start) {
  try {
    return start();
  } catch (const std::system_error& error) {
    fail({"a thread cannot be started (", error.code().message(),
          "); use fewer workers, or raise the limits on processes and memory"});
  }
}

/// `threads` if it is given, and else one for each core, up to 8.
inline Index threads_or_default(Index threads) {
  if (at_least(0, "the number of threads", threads) > 0) return threads;
  return std::clamp<Index>(std::thread::hardware_concurrency(), 1, 8);
}

}  // namespace ddpstream::detail
