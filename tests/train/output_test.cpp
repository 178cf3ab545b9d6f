// The files that a run writes, and runs at the edges of their options.
#include <fstream>
#include <future>

#include <ddpstream/io/log_file.hpp>

#include "train/ranks.hpp"

TEST_CASE("trainer: accumulating more batches than there are is one step") {
  const ds::Gather gather{world()};
  const auto points = make_points(24);
  const auto few_on_rank_one =
      ds::Filter{[](const Point& point) { return world().rank() != 1 || point.first[0] > 0.3; }};
  const auto stream = points | ds::RankShard<>{} | few_on_rank_one | ds::Batch{2} | ds::ToTensor{};
  for (const ds::Gather* used : {&gather, static_cast<const ds::Gather*>(nullptr)}) {
    const ds::FitOptions options{.accumulate = 1'000'000'000, .gather = used};
    const auto report = Run{}.fit(options, sharded(points, 2)).back();
    CHECK(report["steps"] == 1);
    CHECK(report["train_samples"] == 24);
    CHECK(Run{}.fit(options, stream).back()["steps"] == 1);
  }
}

TEST_SUITE("1 ranks") {
  TEST_CASE("checkpoint: two writers of one file each leave it whole") {
    const TemporaryFolder folder;
    const auto write_and_read = [&](int size) {
      ds::Checkpoint checkpoint;
      checkpoint.put("values", torch::ones({size}));
      for (int turn = 0; turn < 30; ++turn) {
        checkpoint.save(folder / "a.pt");
        ds::Checkpoint::load(folder / "a.pt");
      }
    };
    auto other = std::async(std::launch::async, write_and_read, 100'000);
    CHECK_NOTHROW(write_and_read(10));
    CHECK_NOTHROW(other.get());
  }

  TEST_CASE("log: one that was cut short is completed in place, and any other is replaced") {
    const TemporaryFolder folder;
    std::ofstream{folder / "log"} << "one tw";
    std::ifstream watcher{folder / "log"};
    ds::detail::LogFile log{folder / "log", "one two"};
    log.append(" three");
    CHECK(std::string(std::istreambuf_iterator{watcher}, {}) == "one two three");

    std::filesystem::remove(folder / "log");
    log.append(" four");
    CHECK(ds::detail::read_file(folder / "log") == "one two three four");
    ds::detail::LogFile{folder / "log", "one"}.append(" more");
    CHECK(ds::detail::read_file(folder / "log") == "one more");
  }
}
