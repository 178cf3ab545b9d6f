#pragma once

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

#include "ddpstream/core/detail/base/parse.hpp"
#include "ddpstream/core/error.hpp"
#include "ddpstream/core/shard.hpp"

namespace ddpstream {

/// What the launcher's environment variables say about this process.
struct Launch {
  Shard shard;
  Index local_rank = 0;  ///< The rank within this machine, which picks the GPU.
  std::string origin;    ///< Where that came from, worded for a log line.
};

namespace detail {

/// The value of an environment variable, or null when it is unset or empty.
inline const char* variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing here sets any
  return value != nullptr && *value != '\0' ? value : nullptr;
}

inline Index number_variable(const char* name, Index otherwise) {
  const char* value = variable(name);
  if (value == nullptr) return otherwise;
  const auto number = parse_number<Index>(value);
  if (!number || *number < 0) fail({name, "=", value, " is not a whole number; fix or unset it"});
  return *number;
}

struct LauncherVariables {
  const char* rank = nullptr;
  const char* world = nullptr;
  const char* local_rank = nullptr;
  bool needs_job_step = false;

  /// What they say, if they are set.
  [[nodiscard]] std::optional<Launch> read() const {
    if (variable(rank) == nullptr || variable(world) == nullptr) return std::nullopt;
    const Index number = number_variable(rank, 0);
    const Index size = number_variable(world, 1);
    if (number >= size)
      fail({rank, "=", number, " does not fit ", world, "=", size, "; ranks count from 0"});
    return Launch{.shard = Shard{number, size},
                  .local_rank = number_variable(local_rank, 0),
                  .origin = join({"from ", rank, " and ", world})};
  }
};

/// A batch script has SLURM_NTASKS too, though no other task will ever start. It has no step, and
/// the shell of an interactive job has one with a reserved number.
inline bool in_job_step() {
  constexpr Index reserved = 0xfffffff0;
  return number_variable("SLURM_STEP_ID", reserved) < reserved ||
         number_variable("SLURM_PROCID", 0) > 0;
}

/// Whether someone typed this program into the shell of `srun --pty bash`, which is task 0 of a
/// step whose other tasks have ended. Only an interactive shell gives a program that has a terminal
/// a process group other than its session's.
inline bool typed_into_a_task() {
  if (variable("SLURM_PTY_PORT") == nullptr) return false;
  std::array<char, 512> line{};
  if (std::FILE* file = std::fopen("/proc/self/stat", "re")) {
    line.at(std::fread(line.data(), 1, line.size() - 1, file)) = '\0';
    static_cast<void>(std::fclose(file));
  }
  std::string_view rest = line.data();
  rest.remove_prefix(std::min(rest.rfind(") "), rest.size()));
  std::array<std::string_view, 6> fields;  // ")", state, parent, group, session, terminal
  for (std::string_view& field : fields) {
    field = rest.substr(0, rest.find(' '));
    rest.remove_prefix(std::min(field.size() + 1, rest.size()));
  }
  return fields[5] != "0" && fields[3] != fields[4];
}

// The innermost launcher comes first. srun may start one torchrun, or one of MPI's proxies, on each
// node, and then all the ranks there inherit its variables.
inline constexpr std::array<LauncherVariables, 5> launchers{{
    {.rank = "RANK", .world = "WORLD_SIZE", .local_rank = "LOCAL_RANK"},
    {.rank = "OMPI_COMM_WORLD_RANK",
     .world = "OMPI_COMM_WORLD_SIZE",
     .local_rank = "OMPI_COMM_WORLD_LOCAL_RANK"},
    {.rank = "PMI_RANK", .world = "PMI_SIZE", .local_rank = "MPI_LOCALRANKID"},
    {.rank = "SLURM_PROCID", .world = "SLURM_STEP_NUM_TASKS", .local_rank = "SLURM_LOCALID"},
    {.rank = "SLURM_PROCID",
     .world = "SLURM_NTASKS",
     .local_rank = "SLURM_LOCALID",
     .needs_job_step = true},
}};

/// With --mpi=pmi2, srun sets those of PMI too, though not the local rank.
inline bool is_sruns(const LauncherVariables& names) {
  const std::string_view rank = names.rank;
  return rank == "SLURM_PROCID" || (rank == "PMI_RANK" && variable(names.local_rank) == nullptr);
}

/// Holds a launch against what the `outer` launcher says of a world of the same size.
inline void reconcile(Launch& launch, const LauncherVariables& inner,
                      const LauncherVariables& outer) {
  if (variable(outer.rank) == nullptr ||
      number_variable(outer.world, 0) != launch.shard.world_size())
    return;
  const Index rank = number_variable(outer.rank, 0);
  if (rank == launch.shard.rank() && variable(inner.local_rank) == nullptr) {
    launch.local_rank = number_variable(outer.local_rank, launch.local_rank);
  }
  // torchrun may number its nodes in any order. Anything else has come from the script above.
  const bool by_hand = &inner == launchers.data() && variable("LOCAL_WORLD_SIZE") == nullptr;
  if (by_hand && launch.shard.rank() == 0 && rank > 0) {
    fail({"RANK=0 was set for all the ranks, as this one has ", outer.rank, "=", rank,
          "; unset RANK and WORLD_SIZE, or set them in each task"});
  }
}

/// Lightning gives the processes that it starts no RANK. On the first node it is the local one.
inline constexpr LauncherVariables first_node{
    .rank = "LOCAL_RANK", .world = "WORLD_SIZE", .local_rank = "LOCAL_RANK"};

/// Some programs set LOCAL_RANK to -1 or 0 for a lone process.
inline bool has_local_peers() {
  const auto value = [](const char* name) {
    return variable(name) == nullptr ? 0 : parse_number<Index>(variable(name)).value_or(0);
  };
  return value("LOCAL_RANK") > 0 ||
         (variable("LOCAL_RANK") != nullptr && value("LOCAL_WORLD_SIZE") > 1);
}

}  // namespace detail

/// Reads the variables of torchrun, mpirun or srun. Without any, this is rank 0 of 1.
inline Launch detect_launch() {
  using detail::launchers;
  using detail::number_variable;
  for (const auto* names = launchers.begin(); names != launchers.end(); ++names) {
    if (names->needs_job_step && !detail::in_job_step()) continue;
    std::optional<Launch> launch = names->read();
    if (!launch) continue;
    if (detail::is_sruns(*names) && detail::typed_into_a_task()) {
      return {
          .shard = {},
          .local_rank = 0,
          .origin =
              "typed into an interactive job: start the program with srun to use all its tasks"};
    }
    for (const auto* outer = names + 1; outer != launchers.end(); ++outer)
      detail::reconcile(*launch, *names, *outer);
    return *launch;
  }
  if (number_variable("NODE_RANK", 1) == 0) {
    if (std::optional<Launch> launch = detail::first_node.read()) return *launch;
  }
  if (detail::has_local_peers()) {
    detail::fail(
        {"LOCAL_RANK is set, but not both RANK and WORLD_SIZE, so every process would get "
         "every sample; set those, or unset LOCAL_RANK for a lone process"});
  }
  if (number_variable("WORLD_SIZE", 1) != 1 || number_variable("RANK", 0) != 0) {
    detail::fail({"only one of RANK and WORLD_SIZE is set; set both or neither"});
  }
  Launch alone{.shard = {}, .local_rank = 0, .origin = "no launcher found"};
  if (const Index tasks = number_variable("SLURM_NTASKS", 1); tasks > 1) {
    alone.origin = detail::join(
        {"SLURM_NTASKS=", tasks, " but no job step: start the program with srun to use them all"});
  }
  return alone;
}

}  // namespace ddpstream
