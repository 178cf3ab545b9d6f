#include <chrono>
#include <limits>

#include "support.hpp"

namespace {

/// A window's values, then -1, then its targets'.
auto spelled() {
  return ds::Map{[](const auto& window) {
    Ints values(window.begin(), window.end());
    values.push_back(-1);
    values.append_range(window.targets());
    return values;
  }};
}

}  // namespace

TEST_CASE("SlidingWindow: windows never cross a group, and know their key and times") {
  const auto pipeline = panel() | by_user() | ds::SlidingWindow<4>{}.horizon(2);
  CHECK(samples_of(pipeline | first_value()) == Ints{101, 102, 103, 104, 105, 201, 202});
  const auto last = samples_of(panel() | by_user() | ds::SlidingWindow<4>{}.horizon(2)).back();
  CHECK(last.size() == 4);
  CHECK(last.key() == 2);
  CHECK(last.time() == 5);
  CHECK(last.target_time() == 7);
  CHECK(last.target().value == 207);
}

TEST_CASE("SlidingWindow: stride, horizon and several targets") {
  const auto windows = ds::SlidingWindow<>{2}.stride(3).horizon(2).targets(2);
  const Batches expected{{0, 1, -1, 3, 4}, {3, 4, -1, 6, 7}};
  CHECK(samples_of(count_to(10) | windows | spelled()) == expected);
  CHECK(samples_of(OneShot{count_to(10)} | windows | spelled()) == expected);
}

TEST_CASE("SlidingWindow: a long stream gives what a vector gives, and old windows stay valid") {
  for (const int stride : {1, 7, 600}) {
    const auto windows = ds::SlidingWindow<5>{}.stride(stride);
    const auto kept = samples_of(OneShot{count_to(2000)} | windows);
    CHECK(samples_of(kept | spelled()) == samples_of(count_to(2000) | windows | spelled()));
  }
}

TEST_CASE("SlidingWindow: a gap splits the group, for the label's row too") {
  const std::vector<Row> rows{{1, 1, 1}, {1, 2, 2}, {1, 4, 4}, {1, 5, 5}};
  const auto pairs = ds::SlidingWindow<2>{}.horizon(0);
  CHECK(samples_of(rows | by_user() | pairs | first_value()) == Ints{1, 2, 4});
  CHECK(samples_of(rows | by_user() | pairs.max_gap(1) | first_value()) == Ints{1, 4});
  CHECK(samples_of(rows | by_user().adjacent() | pairs.max_gap(1) | first_value()) == Ints{1, 4});
  CHECK(samples_of(rows | by_user() | ds::SlidingWindow<1>{}.max_gap(1) | first_value()) ==
        Ints{1, 4});

  const auto date = [](const Row& row) {
    return std::chrono::sys_days{std::chrono::days{row.day}};
  };
  const auto dated = rows | ds::GroupBy{&Row::id}.order_by(date);
  CHECK(samples_of(dated | pairs.max_gap(std::chrono::hours{24}) | first_value()) == Ints{1, 4});
}

TEST_CASE("SlidingWindow: latest gives the window that ends each group") {
  const Ints expected{107, 204, 302, 401};
  CHECK(samples_of(panel() | by_user() | windows_of_four().latest() | first_value()) == expected);
  CHECK(samples_of(panel() | by_user().adjacent() | windows_of_four().latest() | first_value()) ==
        expected);
}

TEST_CASE("SlidingWindow: rows that give no window are an error that says why") {
  const auto too_long = ds::SlidingWindow<11>{}.horizon(0);
  const char* why = "needs 11 consecutive rows, and the longest series has 10";
  CHECK_FAILS(samples_of(panel() | by_user() | too_long), why);
  CHECK_FAILS(samples_of(panel() | by_user().adjacent() | too_long), why);
  CHECK_FAILS(samples_of(count_to(10) | too_long), why);
  CHECK_FAILS(samples_of(OneShot{count_to(10)} | too_long), why);
}

TEST_CASE("SlidingWindow: sizes are checked") {
  CHECK_FAILS(ds::SlidingWindow<>{0}, "the window length must be at least 1, not 0");
  CHECK_FAILS(ds::SlidingWindow<2>{}.stride(0), "the stride");
  CHECK_FAILS(ds::SlidingWindow<2>{}.horizon(-1), "the horizon");
  CHECK_FAILS(ds::SlidingWindow<2>{}.targets(0), "targets");
  CHECK_FAILS(ds::SlidingWindow<2>{}.max_gap(-1), "gap");
}

TEST_CASE("SlidingWindow: a window that reads in place outlives the stages ahead of it") {
  const auto add = [offset = Ints{10}](int n) { return n + offset[0]; };
  const auto windows = samples_of(std::views::iota(0, 4) | ds::Map{add} | ds::SlidingWindow<2>{});
  CHECK(windows.back().target() == 13);
}

TEST_CASE("SlidingWindow: rounding in times is no gap") {
  const auto groups =
      panel({100}) | ds::GroupBy{&Row::id}.order_by([](const Row& row) { return row.day / 10.0; });
  CHECK((groups | windows_of_four().max_gap(0.1)).samples() == 97);
  CHECK_FAILS((groups | windows_of_four().max_gap(0.0999)).samples(), "has 1 between gaps");
}

TEST_CASE("SlidingWindow: a stream, too, says when gaps leave no window") {
  const auto apart = [](const Row& row) { return 2 * row.day; };
  const auto groups = panel() | ds::GroupBy{&Row::id}.order_by(apart).adjacent();
  CHECK_FAILS(samples_of(groups | windows_of_four().max_gap(1)), "has 1 between gaps");
}

TEST_CASE("SlidingWindow: an infinite time is beyond a gap") {
  const auto time = [](const Row& row) {
    return row.day < 3 ? row.day : std::numeric_limits<double>::infinity();
  };
  const std::vector<Row> rows{{1, 1, 1}, {1, 2, 2}, {1, 3, 3}};
  const auto groups = rows | ds::GroupBy{&Row::id}.order_by(time);
  CHECK(samples_of(groups | ds::SlidingWindow<1>{}.max_gap(1.0) | first_value()) == Ints{1});
}

TEST_CASE("SlidingWindow: the windows that a Map keeps stay where they were, and outlive it all") {
  for (const int world : {1, 2, 5}) {
    for (const ds::Index stride : {ds::Index{1}, ds::Index{3}, ds::Index{1} << 40}) {
      const auto windows = [&] {
        return panel({40, 3, 9, 5, 30}) | by_user() | windows_of_four().stride(stride) |
               as_rank(world - 1, world);
      };
      const auto keep = ds::Map{[](auto window) { return window; }};
      Ints kept;
      for (const auto& batch : drain((windows() | keep | ds::Batch{7}).epoch(0))) {
        for (const auto& window : batch) kept.push_back(window.front().value);
      }
      CHECK(kept == drain((windows() | first_value()).epoch(0)));
    }
  }
}
