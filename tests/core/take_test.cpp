#include "support.hpp"

TEST_CASE("Take: it counts samples in all, samples of a rank, or steps, by where it stands") {
  const auto check = [](const auto& make) {
    CHECK(drain((make() | ds::Take{5} | as_rank(1, 2)).epoch(0)) == Ints{1, 3});
    CHECK(drain((make() | as_rank(1, 2) | ds::Take{3}).epoch(0)) == Ints{1, 3, 5});
    CHECK(drain((make() | as_rank(1, 2) | ds::WorkerShard<2>{} | ds::Take{3}).epoch(0)) ==
          Ints{1, 3, 5});
    CHECK(drain((make() | as_rank(1, 2) | ds::Batch{2} | ds::Take{2}).epoch(0)) ==
          Batches{{1, 3}, {5, 7}});
    CHECK(drain((make() | ds::Take{0} | alone()).epoch(0)).empty());
  };
  check([] { return count_to(20); });
  check([] { return OneShot{count_to(20)}; });
}

TEST_CASE("Take: a resumed epoch ends where the whole one would") {
  const auto check = [](const auto& pipeline) {
    auto epoch = pipeline.epoch(0);
    CHECK(*epoch.begin() == Ints{0, 1});
    CHECK(drain(pipeline.resume(epoch.position())) == Batches{{2, 3}, {4, 5}});
  };
  check(count_to(20) | alone() | ds::Batch{2} | ds::Take{3});
  check(std::views::iota(0) | alone() | ds::Batch{2} | ds::Take{3});
}
