#include <generator>
#include <limits>
#include <list>
#include <sstream>
#include <stdexcept>

#include "support.hpp"

TEST_CASE("source: an lvalue is borrowed, and an rvalue is owned") {
  Ints numbers{1, 2};
  const auto borrowed = ds::from(numbers);
  const auto owned = ds::from(Ints{numbers});
  numbers.push_back(3);
  CHECK(samples_of(borrowed) == Ints{1, 2, 3});
  CHECK(samples_of(owned) == Ints{1, 2});
}

TEST_CASE("source: an epoch outlives its pipeline, and a view the variable that held it") {
  const auto make = [] {
    const auto view = std::views::iota(0, 3);
    return (view | ds::Map{[offset = Ints{10}](int n) { return n + offset[0]; }} | alone())
        .epoch(0);
  };
  CHECK(drain(make()) == Ints{10, 11, 12});
}

TEST_CASE("source: reading leaves the elements as they were") {
  const std::vector<std::string> words{"a long string that is on the heap", "b"};
  std::list<std::string> list(words.begin(), words.end());
  const auto pipeline = ds::from(list);
  CHECK(samples_of(pipeline) == words);
  CHECK(samples_of(pipeline, 1) == words);
  CHECK(list.front() == words.front());
}

TEST_CASE("source: a one-shot source refuses a second epoch, even through a copy") {
  std::istringstream text{"1 2 3"};
  const auto pipeline = ds::from(std::views::istream<int>(text));
  CHECK(samples_of(pipeline) == Ints{1, 2, 3});
  CHECK_FAILS(samples_of(pipeline, 1), "from_factory");
}

TEST_CASE("source: a factory makes the range anew, and may look at the epoch") {
  const auto streams = ds::from_factory([] { return OneShot{Ints{1, 2}}; });
  CHECK(samples_of(streams, 0) == Ints{1, 2});
  CHECK(samples_of(streams, 1) == Ints{1, 2});

  const auto growing =
      ds::from_factory([](ds::Index epoch) { return count_to(static_cast<int>(epoch)); });
  static_assert(growing.indexed);
  CHECK(samples_of(growing, 3) == Ints{0, 1, 2});
}

TEST_CASE("source: a std::generator is a stream, which ranks and workers shard and resume") {
  const auto generate_numbers = [](ds::Index epoch) -> std::generator<int> {
    for (int value = 0; value < 7; ++value) co_yield value;
    if (epoch == 1) throw std::domain_error{"from the coroutine"};
  };
  const auto make_batches = [&](int rank) {
    return ds::from_factory(generate_numbers) | as_rank(rank, 2) | ds::WorkerShard<2>{} |
           ds::Batch{2};
  };
  static_assert(!decltype(make_batches(0))::indexed);
  CHECK(drain(make_batches(0).epoch(0)) == Batches{{0, 2}, {4, 6}});
  CHECK(drain(make_batches(1).epoch(0)) == Batches{{1, 3}, {5}});
  CHECK_THROWS_AS(drain(make_batches(0).epoch(1)), std::domain_error);

  auto epoch = make_batches(1).epoch(0);
  CHECK(*epoch.begin() == Ints{1, 3});
  CHECK(drain(make_batches(1).resume(epoch.position())) == Batches{{5}});

  const auto single_pass = ds::from(generate_numbers(0));
  CHECK(samples_of(single_pass) == count_to(7));
  CHECK_FAILS(samples_of(single_pass, 1), "from_factory");
}

TEST_CASE("source: views::zip is indexed, and its samples are copies that resume on other ranks") {
  Ints keys = count_to(9);
  std::vector<std::string> names;
  for (const int key : keys) names.push_back(std::to_string(key));
  using Pair = std::tuple<int, std::string>;
  const auto expected = std::views::zip(keys, names) | std::ranges::to<std::vector<Pair>>();
  const auto make_batches = [&](int rank, int world_size) {
    return std::views::zip(keys, names) | ds::Shuffle{1} | as_rank(rank, world_size) |
           ds::Batch{2} | ds::WorkerShard<2>{};
  };
  static_assert(decltype(make_batches(0, 1))::indexed);

  auto epoch = make_batches(0, 1).epoch(0);
  std::vector<Pair> samples = *epoch.begin();
  for (int rank = 0; rank < 3; ++rank)
    samples.append_range(flat(drain(make_batches(rank, 3).resume(epoch.position()))));
  CHECK((samples != expected));
  CHECK((sorted(samples) == expected));
}

TEST_CASE("source: an endless one is cut to a number of steps") {
  const auto pipeline =
      std::views::iota(0) | as_rank(1, 2) | ds::WorkerShard<2>{} | ds::Batch{2} | ds::Take{3};
  CHECK(drain(pipeline.epoch(0)) == Batches{{1, 3}, {5, 7}, {9, 11}});
}

TEST_CASE("source: a stream is not read beyond what was asked for") {
  std::istringstream text{"1 2 3"};
  CHECK(samples_of(std::views::istream<int>(text) | ds::Take{2}) == Ints{1, 2});
  int next = 0;
  text >> next;
  CHECK(next == 3);
}

// NOLINTBEGIN(bugprone-use-after-move,performance-move-const-arg)
TEST_CASE("source: a pipeline still works once it has been moved from, and an epoch says so") {
  auto pipeline = count_to(3) | ds::Map{[](int n) { return n + 1; }} | alone();
  CHECK(drain(decltype(pipeline){std::move(pipeline)}.epoch(0)) == Ints{1, 2, 3});
  auto epoch = pipeline.epoch(0);
  CHECK(drain(decltype(epoch){std::move(epoch)}) == Ints{1, 2, 3});
  CHECK_FAILS(epoch.begin(), "has been moved from");
  CHECK_FAILS(epoch.position(), "has been moved from");
  CHECK_FAILS(epoch.total_steps(), "has been moved from");
}
// NOLINTEND(bugprone-use-after-move,performance-move-const-arg)

TEST_CASE("source: the longest range that an Index can count") {
  constexpr ds::Index most = std::numeric_limits<ds::Index>::max();
  const auto numbers = std::views::iota(ds::Index{0}, most);
  const auto two = numbers | as_rank(1, 3) | ds::Batch{4} | ds::Take{2};
  CHECK(two.steps() == 2);
  CHECK(drain(two.epoch(0)).back() == std::vector<ds::Index>{13, 16, 19, 22});

  // Its end, by each way of reading.
  const ds::Position late{.consumed = most - 2};
  std::vector<ds::Index> last;
  std::size_t shuffled = 0;
  for (int rank = 0; rank < 5; ++rank) {
    const auto mine = numbers | as_rank(rank, 5) | ds::WorkerShard<3>{};
    last = last + drain(mine.resume(late));
    CHECK(flat(drain((mine | ds::Batch{4}).resume(late))) == drain(mine.resume(late)));
    shuffled += flat(drain((mine | ds::Shuffle{1} | ds::Batch{4}).resume(late))).size();
    CHECK(mine.epoch(0).total_samples() == (most / 5) + (rank < most % 5 ? 1 : 0));
  }
  CHECK(sorted(last) == std::vector{most - 2, most - 1});
  CHECK(shuffled == 2);
  CHECK_FAILS(samples_of(std::views::iota(0ULL, ~0ULL)), "a range may have at most");
}
