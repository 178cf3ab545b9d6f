#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ddpstream/core/error.hpp"
#include "ddpstream/core/launch.hpp"

namespace ddpstream::detail {

/// Holds the descriptor of the pipe on which a local rank reports its error to the supervisor.
inline constexpr const char* report_variable = "DDPSTREAM_REPORT_FD";

/// The first host of a SLURM node list: `gpu07` of `gpu[07-09,12],login1`.
inline std::string first_host(std::string_view list) {
  std::string host;
  bool in_brackets = false;
  bool skipping = false;
  for (const char c : list) {
    if (c == ',' && !in_brackets) break;
    if (c == '[' || c == ']') {
      in_brackets = c == '[';
      skipping = false;
    } else if (in_brackets && (c == '-' || c == ',')) {
      skipping = true;
    } else if (!skipping) {
      host += c;
    }
  }
  return host;
}

/// The address of the rendezvous store, according to the launcher's environment variables.
struct StoreEndpoint {
  std::string host;
  std::uint16_t port = 0;
  bool launcher_hosts = false;  ///< The launcher runs the store. If not, rank 0 does.
  bool one_machine = false;     ///< All ranks can use loopback.

  [[nodiscard]] std::string address() const { return join({host, ":", port}); }

  static StoreEndpoint find(Shard shard) {
    StoreEndpoint endpoint;
    const char* nodes = variable("SLURM_STEP_NODELIST");
    if (const char* host = variable("MASTER_ADDR")) {
      endpoint.host = host;
    } else if (nodes != nullptr) {
      endpoint.host =
          number_variable("SLURM_STEP_NUM_NODES", 0) == 1 ? "127.0.0.1" : first_host(nodes);
    } else {
      fail({"MASTER_ADDR is not set; set it to the host of rank 0, on every rank"});
    }

    // Jobs that share a node get different ports, below Linux's ephemeral range.
    const Index job =
        (16 * number_variable("SLURM_JOB_ID", 0)) + number_variable("SLURM_STEP_ID", 0);
    const Index port =
        number_variable("MASTER_PORT", nodes != nullptr ? 15000 + (job % 15000) : 29500);
    if (port < 1 || port > 65535) fail({"MASTER_PORT=", port, " is not a port; use 1 to 65535"});
    endpoint.port = static_cast<std::uint16_t>(port);

    const char* agent = variable("TORCHELASTIC_USE_AGENT_STORE");
    endpoint.launcher_hosts = agent != nullptr && std::string_view{agent} == "True";
    const Index local_world = number_variable("LOCAL_WORLD_SIZE", 0);
    endpoint.one_machine = local_world == shard.world_size() || endpoint.is_loopback();
    return endpoint;
  }

  [[nodiscard]] bool is_loopback() const { return host == "127.0.0.1" || host == "localhost"; }
};

/// The index of a rank's GPU, among the `gpus` that are visible to it.
///
/// SLURM's --gpu-bind, --gpus-per-task and --ntasks-per-gpu show a task only some of the node's
/// GPUs, and so does a script that sets CUDA_VISIBLE_DEVICES for each rank. NCCL reports an error
/// if two ranks end up on one GPU.
inline Index gpu_of(Index local_rank, Index gpus) {
  const bool by_slurm =
      variable("SLURM_STEP_ID") != nullptr && variable("LOCAL_WORLD_SIZE") == nullptr;
  const bool may_be_bound = variable(report_variable) == nullptr && (gpus == 1 || by_slurm);
  if (local_rank < gpus || may_be_bound) return local_rank % gpus;
  fail({"local rank ", local_rank, " has no GPU, as this machine has ", gpus,
        "; start one rank for each"});
}

}  // namespace ddpstream::detail
