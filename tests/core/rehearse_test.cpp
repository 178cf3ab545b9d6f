#include "support.hpp"

TEST_CASE("rehearse: a sound pipeline") {
  const auto pipeline =
      panel() | by_user() | windows_of_four() | ds::Shuffle{1} | alone() | ds::Batch{2};
  CHECK(ds::rehearse(pipeline, 3).to_string() ==
        "rank 0: 5 samples, 3 steps, 0 duplicates, 0 strays, 0 omissions\n"
        "rank 1: 5 samples, 3 steps, 0 duplicates, 0 strays, 0 omissions\n"
        "rank 2: 4 samples, 3 steps, 0 duplicates, 0 strays, 0 omissions\n"
        "every sample exactly once\n");
  CHECK(ds::rehearse(Ints{5, 5, 5} | alone(), 2).exactly_once());
}

TEST_CASE("rehearse: replicated samples are duplicates") {
  const ds::Rehearsal result = ds::rehearse(count_to(5) | ds::Replicated{} | ds::Batch{2}, 2);
  CHECK(result.ranks[0].duplicates == 0);
  CHECK(result.ranks[1].duplicates == 5);
  CHECK_FALSE(result.exactly_once());
}

TEST_CASE("rehearse: drop_last's omissions are traced to their ranks") {
  const auto check = [](const ds::Rehearsal& result) {
    CHECK(result.omissions == 3);
    CHECK(result.ranks[0].omissions == 2);
    CHECK(result.ranks[1].omissions == 1);
  };
  const auto all = ds::Filter{[](int /*n*/) { return true; }};
  check(ds::rehearse(count_to(15) | alone() | ds::Batch{3}.drop_last(), 2));
  check(ds::rehearse(count_to(15) | all | alone() | ds::Batch{3}.drop_last(), 2));
}

TEST_CASE("rehearse: it catches a source that each rank sees in another order") {
  int calls = 0;
  const auto unstable =
      ds::from_factory([&calls] { return samples_of(count_to(40) | ds::Shuffle{++calls}); });
  const ds::Rehearsal result = ds::rehearse(unstable | alone(), 2);
  CHECK(result.ranks[1].duplicates > 0);
  CHECK(result.omissions == result.ranks[1].duplicates);
}

TEST_CASE("rehearse: it catches a shard by another key than the group's") {
  const auto pipeline =
      panel() | ds::RankShard{ds::Shard{}, ds::ByKey{&Row::day}} | by_user() | windows_of_four();
  CHECK(ds::rehearse(pipeline, 2).omissions > 0);
}

TEST_CASE("rehearse: a function names the samples of a batch, or of a collated one") {
  const auto batches = panel() | alone() | ds::Batch{4};
  CHECK(ds::rehearse(batches, 3, &Row::value).exactly_once());

  struct Collated {
    Ints values;
  };
  const auto collate = [](const std::vector<Row>& rows) {
    return Collated{samples_of(rows | ds::Map{&Row::value})};
  };
  const ds::Rehearsal result = ds::rehearse(batches | ds::Map{collate}, 2, &Collated::values);
  CHECK(result.exactly_once());
  CHECK(result.ranks[0].samples == 15);
}

TEST_CASE("rehearse: it catches workers that tear the groups which were vouched for") {
  const auto pipeline = panel() | ds::WholeGroups{} | alone() | ds::WorkerShard<2>{} |
                        by_user().adjacent() | windows_of_four();
  CHECK_FALSE(ds::rehearse(pipeline, 1).exactly_once());
}

TEST_CASE("rehearse: a Take for each rank is no fault") {
  CHECK(ds::rehearse(count_to(100) | alone() | ds::Take{5}, 2).exactly_once());
  CHECK(ds::rehearse(std::views::iota(0) | alone() | ds::Take{5}, 3).exactly_once());
}

TEST_CASE("rehearse: windows that have no key or no time") {
  const auto check = [](const auto& windows, ds::Index count) {
    CHECK(ds::rehearse(windows | alone() | ds::Batch{2}, 3).exactly_once());
    CHECK(ds::rehearse(windows | ds::Replicated{}, 2).ranks[1].duplicates == count);
  };
  check(std::views::iota(0, 100) | ds::SlidingWindow<4>{}, 96);
  check(ds::from_factory([] { return OneShot{count_to(700)}; }) | ds::SlidingWindow<4>{}, 696);
  check(panel() | ds::GroupBy{&Row::id} | windows_of_four(), 14);

  // They are told apart, and not only counted.
  int calls = 0;
  const auto unstable =
      count_to(100) | ds::SlidingWindow<4>{} |
      ds::Filter{[&](const auto& window) { return (calls++ / 96) % 2 == window.front() % 2; }};
  CHECK(ds::rehearse(unstable | alone(), 1).omissions == 48);
}
