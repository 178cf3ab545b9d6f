#include "support.hpp"

TEST_CASE("RankShard: Contiguous gives runs, and its positions hold at one world size only") {
  const auto pipeline = [](int rank, int world) {
    return count_to(8) | ds::RankShard{ds::Shard{rank, world}, ds::Contiguous{}} | ds::Batch{2};
  };
  CHECK(flat(drain(pipeline(0, 3).epoch(0))) == Ints{0, 1, 2});
  CHECK(flat(drain(pipeline(1, 3).epoch(0))) == Ints{3, 4, 5});
  CHECK(drain(pipeline(2, 3).epoch(0)) == Batches{{6}, {7}});
  CHECK_FAILS(pipeline(0, 2).resume(pipeline(0, 3).position_of(0, 1)), "a world size of 3");
  const auto interleaved = count_to(8) | as_rank(0, 3) | ds::Batch{2};
  CHECK_FAILS(interleaved.resume(pipeline(0, 3).position_of(0, 1)), "another policy");
  CHECK_FAILS(pipeline(0, 3).resume(interleaved.position_of(0, 1)), "another policy");
}

TEST_CASE("RankShard: ByKey keeps each id on one rank, so GroupBy may follow") {
  Ints all;
  for (int rank = 0; rank < 3; ++rank) {
    const auto pipeline = panel() | ds::RankShard{ds::Shard{rank, 3}, ds::ByKey{&Row::id}} |
                          by_user() | windows_of_four() | first_value();
    static_assert(!pipeline.indexed);
    const Ints mine = drain(pipeline.epoch(0));
    CHECK(mine.size() < 14);
    all = all + mine;
  }
  CHECK(sorted(all) == panel_windows());
}

TEST_CASE("RankShard: files that hold whole groups may be sharded ahead of GroupBy") {
  const auto load = [](int id) {
    std::vector<Row> rows = panel();
    std::erase_if(rows, [id](const Row& row) { return row.id != id; });
    return rows;
  };
  Ints all;
  for (int rank = 0; rank < 2; ++rank) {
    const auto pipeline = Ints{1, 2, 3, 4, 5} | ds::WholeGroups{} | as_rank(rank, 2) |
                          ds::WorkerShard<2>{} | ds::FlatMap{load} | by_user().adjacent() |
                          windows_of_four() | first_value() | ds::Batch{3};
    all = all + flat(drain(pipeline.epoch(0)));
  }
  CHECK(sorted(all) == panel_windows());
}

TEST_CASE("RankShard: Replicated gives everything") {
  CHECK(drain((count_to(3) | ds::Replicated{}).epoch(0)) == Ints{0, 1, 2});
}

TEST_CASE("Shard: it refuses what cannot be") {
  CHECK_FAILS((ds::Shard{2, 2}), "rank 2 is outside a world of 2");
  CHECK_FAILS((ds::Shard{-1, 2}), "rank -1");
  CHECK_FAILS((ds::Shard{0, 0}), "the world size must be between 1 and");
}
