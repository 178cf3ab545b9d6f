#pragma once

#include <chrono>
#include <optional>

#include "ddpstream/cuda/nccl.hpp"
#include "ddpstream/ddp/detail/rendezvous.hpp"

namespace ddpstream::detail {

/// One rank's process groups, and the store through which they were set up.
struct ProcessGroups {
  ProcessGroups(Shard shard, c10::Device device, std::chrono::seconds timeout)
      : rendezvous{shard, timeout}, gloo{rendezvous.connect_gloo()} {
    if (device.is_cuda()) nccl.emplace(rendezvous.store("nccl"), shard, device, timeout);
  }

  /// After a collective has failed, throws an error that names the rank which caused it.
  [[noreturn]] void fail_with_cause(bool late) const {
    fail({rendezvous.diagnose(), late ? " (the timeout ran out)" : ""});
  }

  Rendezvous rendezvous;
  c10::intrusive_ptr<c10d::Backend> gloo;
  std::optional<NcclGroup> nccl;
};

}  // namespace ddpstream::detail
