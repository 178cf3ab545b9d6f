#pragma once

#include <string_view>

#include <unistd.h>

#include "ddpstream/core/detail/base/progress_meter.hpp"
#include "ddpstream/core/launch.hpp"

namespace ddpstream::detail {

/// Only rank 0 shows progress, and only on a terminal that can redraw a line.
inline bool terminal_shows_progress() {
  const auto is = [](const char* name, std::string_view value) {
    return variable(name) != nullptr && variable(name) == value;
  };
  if (isatty(STDERR_FILENO) == 0 || is("TERM", "dumb") || is("DDPSTREAM_PROGRESS", "0"))
    return false;
  try {
    return detect_launch().shard.rank() == 0;
  } catch (const Error&) {
    return false;  // RankShard reports it.
  }
}

inline const bool terminal_is_registered = []() noexcept {
  progress_hook = terminal_shows_progress;
  return true;
}();

}  // namespace ddpstream::detail
