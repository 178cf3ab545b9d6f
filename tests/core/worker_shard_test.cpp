#include <atomic>
#include <latch>
#include <stdexcept>
#include <thread>

#include "support.hpp"

namespace {

void wait_for(const std::atomic<int>& count, int value) {
  while (count < value) std::this_thread::yield();
}

/// The samples that arrive before an epoch throws "broken".
Ints until_broken(auto epoch) {
  Ints seen;
  CHECK_THROWS_WITH_AS(
      [&] {
        for (const int n : epoch) seen.push_back(n);
      }(),
      "broken", std::range_error);
  CHECK_FAILS(drain(epoch), "already failed");
  return seen;
}

int break_at_seven(int n) { return n == 7 ? throw std::range_error{"broken"} : n; }

}  // namespace

TEST_CASE_TEMPLATE("WorkerShard: workers run at the same time", Source, Vector, SinglePass) {
  std::latch all_inside{4};  // With fewer threads this never opens, and the test times out.
  const auto meet = [&](int n) {
    all_inside.arrive_and_wait();
    return n;
  };
  CHECK(drain((Source::make(4) | alone() | ds::WorkerShard<4>{} | ds::Map{meet}).epoch(0)) ==
        count_to(4));
}

TEST_CASE_TEMPLATE("WorkerShard: 4 ranks of 4 workers produce each sample once", Source, Vector,
                   SinglePass) {
  std::vector<std::atomic<int>> made(203);
  const auto make = [&](int n) { return ++made[static_cast<std::size_t>(n)]; };
  {
    std::vector<std::jthread> ranks;
    for (const int rank : count_to(4)) {
      ranks.emplace_back([&, rank] {
        drain((Source::make(203) | as_rank(rank, 4) | ds::WorkerShard<4>{} | ds::Map{make} |
               ds::Batch{5})
                  .epoch(0));
      });
    }
  }
  CHECK(std::ranges::all_of(made, [](const auto& count) { return count == 1; }));
}

TEST_CASE_TEMPLATE("WorkerShard: a worker's exception arrives in its place", Source, Vector,
                   SinglePass) {
  const auto pipeline =
      Source::make(1000) | alone() | ds::WorkerShard<3>{} | ds::Map{break_at_seven};
  CHECK(until_broken(pipeline.epoch(0)) == count_to(7));
}

TEST_CASE("WorkerShard: so does the reading thread's") {
  const auto pipeline =
      std::views::iota(0) | ds::Map{break_at_seven} | alone() | ds::WorkerShard<3>{};
  CHECK(until_broken(pipeline.epoch(0)) == count_to(7));
}

TEST_CASE_TEMPLATE("WorkerShard: the consumer may leave early", Source, Vector, SinglePass) {
  for (int stop = 0; stop < 30; ++stop) {
    auto epoch =
        (Source::make(10'000) | alone() | ds::WorkerShard<3>{}.prefetch(2) | ds::Batch{2}).epoch(0);
    for (const Ints& batch : epoch) {
      if (batch.front() == 2 * stop) break;
    }
    CHECK(epoch.steps() == stop + 1);
  }
}

TEST_CASE_TEMPLATE("WorkerShard: prefetch is bounded, and full queues can be dropped", Source,
                   Vector, SinglePass) {
  std::atomic<int> made = 0;
  const auto make = [&](int /*n*/) { return ++made; };
  // An indexed worker has 5 waiting and one in hand. On a stream every other place ends a turn.
  const int full = 2 * (std::same_as<Source, Vector> ? 6 : 3);
  {
    const auto epoch =
        (Source::make(10'000) | alone() | ds::WorkerShard<2>{}.prefetch(5) | ds::Map{make})
            .epoch(0);
    wait_for(made, full);
  }
  CHECK(made == full);
}

TEST_CASE("WorkerShard: a worker that keeps nothing does not stall the others") {
  const auto odd = [](int n) { return n % 2 == 1; };
  const auto pipeline = std::views::iota(0) | alone() | ds::WorkerShard<2>{}.prefetch(1) |
                        ds::Filter{odd} | ds::Take{500};
  CHECK(drain(pipeline.epoch(0)).back() == 999);
}

TEST_CASE("WorkerShard: an endless stream that gives nothing more can still be left") {
  const auto first = [](int n) { return n == 0; };
  auto epoch = (std::views::iota(0) | alone() | ds::WorkerShard<2>{} | ds::Filter{first}).epoch(0);
  CHECK(*epoch.begin() == 0);

  const auto numbers = std::views::iota(0L);
  const auto small = ds::Filter{[](long n) { return n < 10; }};
  const auto five = [](const auto& pipeline) {
    return drain((pipeline | ds::Take{5}).epoch(0)).size();
  };
  CHECK(five(numbers | small | alone() | ds::WorkerShard<2>{}) == 5);
  CHECK(five(std::views::iota(0L, 1L << 50) | small | alone() | ds::WorkerShard<2>{}) == 5);
  const auto endless = ds::FlatMap{[&](int /*n*/) { return numbers; }};
  CHECK(five(count_to(2) | alone() | ds::WorkerShard<2>{} | endless | small) == 5);
}

TEST_CASE("WorkerShard: counts are checked") {
  CHECK_FAILS(ds::WorkerShard<>{0}, "the worker count must be at least 1, not 0");
  CHECK_FAILS(ds::WorkerShard<>{100'000}, "at most 1024");
  CHECK_FAILS(ds::WorkerShard<2>{}.prefetch(0), "the prefetch depth");
}
