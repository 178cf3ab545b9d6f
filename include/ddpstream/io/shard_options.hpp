#pragma once

#include <string>

#include "ddpstream/core/bytes.hpp"

namespace ddpstream {

/// The options of `tar` and `lines`. None of them affects the order.
struct ShardOptions {
  /// The folder for the shards' counts. The default is `ddpstream` under `XDG_CACHE_HOME` or
  /// `~/.cache`.
  std::string cache{};

  /// A folder or URI that all ranks share. The counts are then kept there, and made once for a job.
  std::string prepared{};

  /// The most that loaded blocks may take in this process.
  Bytes memory = "1G";

  /// The threads that load at a time. The default, 0, is one for each core, up to 8, or 16 for
  /// URIs.
  Index threads = 0;
};

}  // namespace ddpstream
