#include "support.hpp"

namespace {

auto panel_of_windows() { return panel() | by_user() | windows_of_four(); }

Ints on_ranks(const auto& pipeline, int world) {
  Ints all;
  for (int rank = 0; rank < world; ++rank)
    all = all + drain((pipeline | as_rank(rank, world)).epoch(0));
  return sorted(all);
}

}  // namespace

TEST_CASE("SplitByKey: no id is on both sides, at any world size and wherever the split stands") {
  const ds::SplitByKey split{0.5};
  const auto train = panel_of_windows() | split.train() | first_value();
  const auto valid = panel_of_windows() | split.valid() | first_value();
  static_assert(train.indexed);
  const Ints held_out = on_ranks(valid, 1);
  const Ints kept = on_ranks(train, 1);
  REQUIRE(!held_out.empty());
  REQUIRE(!kept.empty());
  CHECK(sorted(kept + held_out) == panel_windows());
  for (const int value : held_out) {
    CHECK(std::ranges::none_of(kept, [&](int other) { return other / 100 == value / 100; }));
  }
  CHECK(on_ranks(train, 3) == kept);
  CHECK(on_ranks(valid, 3) == held_out);

  const auto groups = panel() | by_user() | split.valid() | windows_of_four() | first_value();
  const auto rows = panel() | ds::SplitByKey{0.5, &Row::id}.valid() | by_user() |
                    windows_of_four() | first_value();
  static_assert(groups.indexed && rows.indexed);
  CHECK(samples_of(groups) == held_out);
  CHECK(samples_of(rows) == held_out);
  CHECK(samples_of(panel() | by_user().adjacent() | windows_of_four() | split.valid() |
                   first_value()) == held_out);
}

TEST_CASE("SplitByKey: it holds out about the fraction, and the seed picks other keys") {
  const ds::SplitByKey split{0.2, std::identity{}};
  const Ints held_out = samples_of(count_to(10'000) | split.valid());
  CHECK(held_out.size() == doctest::Approx(2000).epsilon(0.06));
  CHECK(samples_of(count_to(10'000) | split.seed(1).valid()) != held_out);
  CHECK_FAILS(ds::SplitByKey{1.5}, "between 0 and 1");
}

TEST_CASE("SplitByTime: it goes by the label's time, so validation looks back") {
  const ds::SplitByTime split{8};
  const auto valid = panel_of_windows() | split.valid() | first_value();
  static_assert(valid.indexed);
  CHECK(samples_of(panel_of_windows() | split.train()).size() == 11);
  CHECK(samples_of(valid) == Ints{105, 106, 107});
  CHECK(samples_of(panel() | by_user().adjacent() | windows_of_four() | split.valid() |
                   first_value()) == Ints{105, 106, 107});
}

TEST_CASE("SplitByTime: no label is on both sides") {
  const auto windows = panel({12}) | by_user() | ds::SlidingWindow<2>{}.stride(2).targets(3);
  CHECK(samples_of(windows | ds::SplitByTime{8}.train() | first_value()) == Ints{101, 103});
  CHECK(samples_of(windows | ds::SplitByTime{8}.valid() | first_value()) == Ints{107});
  CHECK(samples_of(windows | ds::SplitByTime{7}.valid() | first_value()) == Ints{105, 107});
  const auto stream = windows | ds::Filter{[](const auto&) { return true; }};
  CHECK(samples_of(stream | ds::SplitByTime{8}.valid() | first_value()) == Ints{107});
}

TEST_CASE("SplitByKey: it splits a borrowed range as that is in each epoch") {
  const ds::SplitByKey split{0.3, std::identity{}};
  Ints numbers = count_to(200);
  const auto direct = numbers | split.train();
  const auto viewed = numbers | std::views::transform([](int n) { return n; }) | split.train();
  const auto look_up =
      std::views::transform([&](std::size_t i) { return numbers[i % numbers.size()]; });
  const auto captured = std::views::iota(0U, 20U) | look_up | split.train();
  const auto check = [&] {
    const Ints expected = samples_of(OneShot{numbers} | split.train());
    CHECK(samples_of(direct) == expected);
    CHECK(samples_of(viewed) == expected);
    CHECK(samples_of(captured) == samples_of(OneShot{numbers} | ds::Take{20} | split.train()));
  };
  check();
  std::ranges::reverse(numbers);
  check();
  numbers = count_to(500);
  check();
  numbers = Ints{count_to(20)};
  check();
}

TEST_CASE("SplitByKey: it reads a range that cannot change only once") {
  int reads = 0;
  const ds::SplitByKey split{0.3, [&reads](int n) { return ++reads, n; }};
  const auto owned = count_to(100) | split.train();
  const auto made = std::views::iota(0, 100) | std::views::transform(std::negate{}) | split.train();
  for (const int epoch : {0, 1}) CHECK(owned.samples(epoch) + made.samples(epoch) > 100);
  CHECK(reads == 200);
}
