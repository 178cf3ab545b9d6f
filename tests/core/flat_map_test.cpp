#include <mutex>

#include "support.hpp"

TEST_CASE("FlatMap: each file of a list is opened once, by one worker of one rank") {
  std::mutex mutex;
  Ints opened;
  const auto load = [&](int file) {
    const std::scoped_lock lock{mutex};
    opened.push_back(file);
    return Ints{10 * file, (10 * file) + 1};
  };
  Ints all;
  for (int rank = 0; rank < 3; ++rank) {
    const auto pipeline =
        count_to(8) | as_rank(rank, 3) | ds::WorkerShard<2>{} | ds::FlatMap{load} | ds::Batch{4};
    const Batches batches = drain(pipeline.epoch(0));
    if (rank == 0) CHECK(batches == Batches{{0, 30, 1, 31}, {60, 61}});
    all = all + flat(batches);
  }
  CHECK(sorted(opened) == count_to(8));
  CHECK(all.size() == 16);
}

TEST_CASE("FlatMap: the range may view its element, or be single-pass") {
  const auto view = [](const Ints& numbers) { return numbers | std::views::reverse; };
  CHECK(samples_of(Batches{{1, 2}, {}, {3}} | ds::FlatMap{view}) == Ints{2, 1, 3});
  const auto stream = [](int n) { return OneShot{count_to(n)}; };
  CHECK(samples_of(Ints{2, 0, 3} | ds::FlatMap{stream}) == Ints{0, 1, 0, 1, 2});
}

TEST_CASE("FlatMap: it does not move out of what a view shows") {
  std::vector<std::string> words{"a long string that is on the heap"};
  const auto show = [&words](int /*n*/) { return std::span{words}; };
  CHECK(samples_of(count_to(2) | ds::FlatMap{show}) == words + words);
}
