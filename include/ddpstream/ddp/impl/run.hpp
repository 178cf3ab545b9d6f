#pragma once

#include <exception>
#include <optional>
#include <string>

#include <unistd.h>

#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/ddp/detail/local_ranks.hpp"
#include "ddpstream/ddp/detail/process_groups.hpp"
#include "ddpstream/ddp/run.hpp"  // NOLINT(*-include-cycle)
#include "ddpstream/tensor/error_message.hpp"

namespace ddpstream::detail {

/// Whether this process is to start the ranks, rather than be one.
inline bool supervises(const RunOptions& options) {
  const Index nproc = at_least(1, "the number of processes", options.nproc);
  if (nproc > 1024) fail({"the number of processes must be at most 1024, not ", nproc});
  const Launch launch = detect_launch();
  if (launch.shard.world_size() == 1) return nproc > 1;
  if (nproc == 1 || nproc == launch.shard.world_size()) return false;
  fail({"asked to start ", nproc, " ranks, but a launcher has started ", launch.shard.world_size(),
        " (", launch.origin, "); leave the number of processes to it"});
}

inline void report_failure(const std::string& cause, const std::optional<World>& world) {
  ProcessGroups* groups = world ? process_groups_of(*world) : nullptr;
  if (groups != nullptr && groups->nccl) groups->nccl->abandon();
  const char* supervisor = variable(report_variable);
  const int pipe = supervisor != nullptr ? parse_number<int>(supervisor).value_or(-1) : -1;
  if (pipe >= 0 && write_all(pipe, cause.substr(0, 60'000))) return;  // That much fits a pipe.
  const std::string who = world && world->size() > 1 ? join({"rank ", world->rank(), ": "}) : "";
  write_all(STDERR_FILENO, join({"error: ", who, cause, "\n"}));
  if (groups != nullptr) groups->rendezvous.announce(cause);
}

DDPSTREAM_INLINE int run_ranks(char** argv, const RunOptions& options,
                               const std::function<void(World&)>& body) {
  std::optional<World> world;  // Outlives the report, so that no other rank fails first.
  try {
    if (supervises(options)) {
      run_local_ranks(argv, options.nproc, options.timeout);
    } else {
      body(world.emplace(options.device, options.timeout));
    }
    return 0;
  } catch (const std::exception& error) {
    report_failure(error_message(error), world);
  } catch (...) {
    report_failure("an exception that is not a std::exception", world);
  }
  return 1;
}

}  // namespace ddpstream::detail
