#include <list>

#include "support.hpp"

TEST_CASE("Map: a rank computes its own samples only, wherever the shard stands") {
  Ints computed;
  const auto note = [&computed](int n) { return computed.emplace_back(n); };
  const auto pipeline = count_to(7) | ds::Map{note} | as_rank(1, 3) | ds::Batch{2};
  static_assert(pipeline.indexed);
  CHECK(drain(pipeline.epoch(0)) == Batches{{1}, {4}});
  CHECK(computed == Ints{1, 4});
}

TEST_CASE("Map: after Batch it gets batches, and the epoch still counts samples") {
  const auto size = [](const Ints& batch) { return static_cast<int>(batch.size()); };
  auto epoch =
      (OneShot{count_to(7)} | alone() | ds::Batch{3} | ds::WorkerShard<2>{} | ds::Map{size})
          .epoch(0);
  Ints counts;
  for (const int step : epoch) counts = counts + Ints{step, static_cast<int>(epoch.samples())};
  CHECK(counts == Ints{3, 3, 3, 6, 1, 7});
}

TEST_CASE("Map: the function may be a member, or move-only") {
  CHECK(samples_of(panel({2}) | ds::Map{&Row::value}) == Ints{101, 102});
  auto add = [offset = std::make_unique<int>(5)](int n) { return n + *offset; };
  CHECK(samples_of(count_to(2) | ds::Map{std::move(add)}) == Ints{5, 6});
}

TEST_CASE("Map: the function may take a window as its own") {
  const auto windows = panel() | by_user() | windows_of_four();
  using Window = decltype(samples_of(windows))::value_type;
  const ds::Map keep{[](Window&& window) { return std::move(window); }};
  const auto batches = [](const auto& samples) {
    return drain((samples | first_value() | alone() | ds::Batch{3}).epoch(0));
  };
  CHECK(batches(windows | keep) == batches(windows));
}

TEST_CASE("RandomMap: a sample draws the same numbers whoever runs it") {
  const ds::RandomMap tag{7, [](int n, ds::Random& random) {
                            return (1000 * n) + static_cast<int>(random.below(1000));
                          }};
  const Ints numbers = count_to(30);
  const Ints expected = samples_of(numbers | tag, 2);
  CHECK(samples_of(numbers | tag, 3) != expected);
  CHECK(expected[0] % 1000 != expected[1] % 1000);

  Ints indexed;
  Ints streamed;
  for (int rank = 0; rank < 4; ++rank) {
    indexed = indexed + drain((numbers | ds::Shuffle{1} |
                               ds::RankShard{ds::Shard{rank, 4}, ds::Contiguous{}} |
                               ds::WorkerShard<3>{} | tag)
                                  .epoch(2));
    streamed = streamed + drain((OneShot{numbers} | as_rank(rank, 4) | ds::WorkerShard<3>{} |
                                 ds::ShuffleBuffer{1, 3} | tag)
                                    .epoch(2));
  }
  CHECK(sorted(indexed) == expected);
  CHECK(sorted(streamed) == expected);
}

TEST_CASE("RandomMap: windows draw alike whether they are indexed or streamed") {
  const ds::RandomMap tag{7, [](const auto& window, ds::Random& random) {
                            return (1000 * window.front().value) +
                                   static_cast<int>(random.below(1000));
                          }};
  const Ints indexed = samples_of(panel() | by_user() | windows_of_four() | tag);
  CHECK(samples_of(panel() | by_user().adjacent() | windows_of_four() | tag) == indexed);
  CHECK(indexed[0] % 1000 != indexed[1] % 1000);
}

TEST_CASE("Map: a generic function that takes a lent window by value may move it") {
  const auto windows = panel() | by_user() | windows_of_four();
  const ds::Map boxed{[](auto window) {
    const std::optional<decltype(window)> box{std::move(window)};
    return box->front().value;
  }};
  CHECK(samples_of(windows | boxed) == samples_of(windows | first_value()));

  Ints batched;  // Windows are lent only while a batch is read.
  for (const Ints& batch : (windows | boxed | alone() | ds::Batch{3}).epoch(0)) {
    batched.append_range(batch);
  }
  CHECK(batched == samples_of(windows | first_value()));
}
