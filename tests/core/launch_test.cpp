#include "environment.hpp"
#include "support.hpp"

namespace {

ds::Launch launch_with(std::map<std::string, std::string> values) {
  const ScopedVariables variables{std::move(values)};
  return ds::detect_launch();
}

}  // namespace

TEST_CASE("launch: a lone process is rank 0 of 1") {
  CHECK(launch_with({}).shard == ds::Shard{0, 1});
}

TEST_CASE("launch: torchrun's variables win over those of the srun that started it") {
  const ds::Launch launch = launch_with({{"SLURM_NTASKS", "1"},
                                         {"SLURM_STEP_NUM_TASKS", "1"},
                                         {"SLURM_PROCID", "0"},
                                         {"RANK", "1"},
                                         {"WORLD_SIZE", "2"},
                                         {"LOCAL_RANK", "1"}});
  CHECK(launch.shard == ds::Shard{1, 2});
  CHECK(launch.local_rank == 1);
  CHECK(launch.origin == "from RANK and WORLD_SIZE");
}

TEST_CASE("launch: LOCAL_RANK without RANK gives the right rank, or an error") {
  CHECK(launch_with({{"LOCAL_RANK", "1"}, {"NODE_RANK", "0"}, {"WORLD_SIZE", "2"}}).shard ==
        ds::Shard{1, 2});
  CHECK_FAILS(launch_with({{"LOCAL_RANK", "1"}}), "LOCAL_RANK is set, but");
  CHECK_FAILS(launch_with({{"LOCAL_RANK", "0"}, {"LOCAL_WORLD_SIZE", "2"}}), "LOCAL_RANK is set");
  CHECK_FAILS(launch_with({{"LOCAL_RANK", "0"}, {"NODE_RANK", "1"}, {"WORLD_SIZE", "4"}}), "RANK");
  for (const char* lone : {"0", "-1"})
    CHECK(launch_with({{"LOCAL_RANK", lone}}).shard == ds::Shard{0, 1});
}

TEST_CASE("launch: srun and mpirun") {
  const ds::Launch srun =
      launch_with({{"SLURM_STEP_NUM_TASKS", "16"}, {"SLURM_PROCID", "9"}, {"SLURM_LOCALID", "1"}});
  CHECK(srun.shard == ds::Shard{9, 16});
  CHECK(srun.local_rank == 1);
  CHECK(launch_with({{"SLURM_NTASKS", "4"}, {"SLURM_PROCID", "0"}, {"SLURM_STEP_ID", "0"}}).shard ==
        ds::Shard{0, 4});
  CHECK(launch_with({{"OMPI_COMM_WORLD_RANK", "2"}, {"OMPI_COMM_WORLD_SIZE", "3"}}).shard ==
        ds::Shard{2, 3});
}

TEST_CASE("launch: MPICH's variables win over those of the srun that started its proxy") {
  for (const char* proxies : {"1", "2", "4"}) {
    const ds::Launch launch = launch_with({{"SLURM_STEP_NUM_TASKS", proxies},
                                           {"SLURM_PROCID", "0"},
                                           {"SLURM_LOCALID", "0"},
                                           {"PMI_RANK", "3"},
                                           {"PMI_SIZE", "4"},
                                           {"MPI_LOCALRANKID", "1"}});
    CHECK(launch.shard == ds::Shard{3, 4});
    CHECK(launch.local_rank == 1);
  }
}

TEST_CASE("launch: where two launchers agree, either may give the local rank") {
  for (const auto& [rank, world] : {std::pair{"PMI_RANK", "PMI_SIZE"}, {"RANK", "WORLD_SIZE"}}) {
    CHECK(launch_with({{"SLURM_STEP_NUM_TASKS", "4"},
                       {"SLURM_PROCID", "3"},
                       {"SLURM_LOCALID", "1"},
                       {rank, "3"},
                       {world, "4"}})
              .local_rank == 1);
  }
}

TEST_CASE("launch: a RANK of 0 that all tasks have inherited is refused") {
  std::map<std::string, std::string> values{
      {"SLURM_STEP_NUM_TASKS", "4"}, {"SLURM_PROCID", "3"}, {"RANK", "0"}, {"WORLD_SIZE", "4"}};
  CHECK_FAILS(launch_with(values),
              "RANK=0 was set for all the ranks, as this one has SLURM_PROCID=3");
  values["LOCAL_WORLD_SIZE"] = "1";
  CHECK(launch_with(values).shard == ds::Shard{0, 4});
  values.erase("LOCAL_WORLD_SIZE");
  values["WORLD_SIZE"] = "1";
  CHECK(launch_with(values).shard == ds::Shard{0, 1});
}

TEST_CASE("launch: a batch script without srun is one process, with a hint") {
  const ds::Launch launch = launch_with({{"SLURM_NTASKS", "4"}, {"SLURM_PROCID", "0"}});
  CHECK(launch.shard == ds::Shard{0, 1});
  CHECK(launch.origin == doctest::Contains("srun"));
}

TEST_CASE("launch: variables that make no sense are errors, never a world of one") {
  CHECK_FAILS(launch_with({{"WORLD_SIZE", "2"}}), "only one of RANK and WORLD_SIZE");
  CHECK_FAILS(launch_with({{"RANK", "1"}}), "only one of RANK and WORLD_SIZE");
  CHECK_FAILS(launch_with({{"RANK", "2"}, {"WORLD_SIZE", "2"}}),
              "RANK=2 does not fit WORLD_SIZE=2");
  CHECK_FAILS(launch_with({{"RANK", "0"}, {"WORLD_SIZE", "2x"}}),
              "WORLD_SIZE=2x is not a whole number");
}

TEST_CASE("launch: RankShard follows the launcher, unless it is given a shard") {
  const ScopedVariables variables{{{"RANK", "1"}, {"WORLD_SIZE", "2"}}};
  CHECK(drain((count_to(5) | ds::RankShard<>{}).epoch(0)) == Ints{1, 3});
  CHECK(drain((count_to(5) | as_rank(0, 3)).epoch(0)) == Ints{0, 3});
}
