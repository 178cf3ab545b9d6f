#pragma once

#include <chrono>
#include <concepts>
#include <functional>
#include <utility>

#include "ddpstream/ddp/world.hpp"

namespace ddpstream {

struct RunOptions {
  /// How many ranks to start on this machine. Leave it at 1 under torchrun, mpirun or srun.
  Index nproc = 1;

  DeviceChoice device = DeviceChoice::automatic;

  /// How long a rank waits for the others: at the start, and in any one collective.
  std::chrono::seconds timeout = std::chrono::minutes{10};
};

namespace detail {

int run_ranks(char** argv, const RunOptions& options, const std::function<void(World&)>& body);

}  // namespace detail

/// Runs `body(world)` on every rank, and returns an exit status for `main`: 0, or 1 after printing
/// the error on stderr.
///
/// With `nproc` above 1 it starts that many copies of this program with the same arguments, so code
/// before this call runs in each. They use loopback only, and none outlives the call. Otherwise
/// this process is itself a rank, alone or started by a launcher.
template <std::invocable<World&> Body>
int run(int /*argc*/, char** argv, const RunOptions& options, Body body) {
  return detail::run_ranks(argv, options, [&](World& world) { body(world); });
}

template <std::invocable<World&> Body>
int run(int argc, char** argv, Body body) {
  return run(argc, argv, {}, std::move(body));
}

}  // namespace ddpstream

#ifndef DDPSTREAM_COMPILED
#include "ddpstream/ddp/impl/run.hpp"
#endif
