#include "support.hpp"

namespace {

Ints sizes_of(const Batches& batches) {
  Ints sizes;
  for (const Ints& batch : batches) sizes.push_back(static_cast<int>(batch.size()));
  return sizes;
}

auto panel_source() { return panel() | by_user() | windows_of_four() | first_value(); }

}  // namespace

TEST_CASE("Batch: the panel gives the same 14 windows on any ranks and workers") {
  for (const int world : {1, 2, 3, 16}) {
    for (const int workers : {1, 4}) {
      Ints all;
      for (int rank = 0; rank < world; ++rank) {
        const auto pipeline =
            panel_source() | as_rank(rank, world) | ds::Batch{2} | ds::WorkerShard<>{workers};
        all = all + flat(drain(pipeline.epoch(0)));
      }
      CHECK(sorted(all) == panel_windows());
    }
  }
}

TEST_CASE("Batch: the number of steps that is reported is the number delivered") {
  const auto pipeline = panel_source() | alone() | ds::WorkerShard<3>{} | ds::Batch{4};
  auto epoch = pipeline.epoch(0);
  CHECK(pipeline.steps() == 4);
  CHECK(pipeline.samples() == 14);
  CHECK(epoch.total_steps() == 4);
  CHECK(epoch.total_samples() == 14);
  CHECK(sizes_of(drain(epoch)) == Ints{4, 4, 4, 2});
  CHECK(epoch.steps() == 4);
}

TEST_CASE("Batch: a short last step is evened out, so there is no batch of one") {
  const auto sizes = [](int rank, int world, int batch) {
    return sizes_of(drain((panel_source() | as_rank(rank, world) | ds::Batch{batch}).epoch(0)));
  };
  CHECK(sizes(0, 1, 13) == Ints{7, 7});
  CHECK(sizes(0, 2, 6) == Ints{4, 3});
  CHECK(sizes(1, 2, 6) == Ints{3, 4});
}

TEST_CASE("Batch: with a batch of 4 and two samples a rank, no rank ever gets fewer than two") {
  for (int world = 1; world <= 5; ++world) {
    for (int size = 2 * world; size < 70; ++size) {
      for (int rank = 0; rank < world; ++rank) {
        const auto batches = drain((count_to(size) | as_rank(rank, world) | ds::Batch{4}).epoch(0));
        REQUIRE(std::ranges::min(sizes_of(batches)) >= 2);
      }
    }
  }
}

TEST_CASE("Batch: a rank with no sample still takes the step") {
  CHECK(drain((count_to(3) | as_rank(2, 4) | ds::Batch{2}).epoch(0)) == Batches{{2}});
  CHECK(drain((count_to(3) | as_rank(3, 4) | ds::Batch{2}).epoch(0)) == Batches{{}});
}

TEST_CASE("Batch: drop_last counts what it leaves out, and refuses to leave out everything") {
  auto indexed = (count_to(11) | as_rank(0, 2) | ds::Batch{2}.drop_last()).epoch(0);
  CHECK(drain(indexed) == Batches{{0, 2}, {4, 6}});
  CHECK(indexed.dropped() == 2);

  auto stream = (OneShot{count_to(11)} | as_rank(1, 2) | ds::Batch{2}.drop_last()).epoch(0);
  CHECK(drain(stream) == Batches{{1, 3}, {5, 7}});
  CHECK(stream.dropped() == 1);

  const auto too_large = ds::Batch{16}.drop_last();
  CHECK_FAILS((panel_source() | alone() | too_large).epoch(0),
              "drop_last leaves out all 14 samples");
  CHECK_FAILS(drain((OneShot{count_to(14)} | alone() | too_large).epoch(0)), "all 14 samples");
}

TEST_CASE("Batch: sizes are checked") {
  CHECK_FAILS(ds::Batch{0}, "the batch size must be at least 1, not 0");
  CHECK_FAILS(ds::Batch{static_cast<std::size_t>(-3)}, "not -3");
  CHECK_FAILS((OneShot{count_to(9)} | as_rank(0, 3) | ds::Batch::global(2)).epoch(0),
              "at least the world size");
}
