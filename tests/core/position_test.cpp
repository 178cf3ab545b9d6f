#include <list>

#include "support.hpp"

namespace {

auto endless(int rank, int world, int workers = 1, int batch = 2) {
  return std::views::iota(0) | as_rank(rank, world) | ds::WorkerShard<>{workers} | ds::Batch{batch};
}

ds::Position after_one_step(const auto& pipeline) {
  auto epoch = pipeline.epoch(0);
  static_cast<void>(*epoch.begin());
  return epoch.position();
}

/// As version 1 has it.
ds::Position numbers_of(ds::Position position) {
  position.identity = {};
  return position;
}

}  // namespace

TEST_CASE("Position: a step that was fetched but never seen is not consumed") {
  const auto pipeline = count_to(10) | alone() | ds::Batch{2} | ds::WorkerShard<2>{};
  auto epoch = pipeline.epoch(0);
  auto step = epoch.begin();
  CHECK(*step == Ints{0, 1});
  CHECK(++step != epoch.end());
  CHECK(drain(pipeline.resume(epoch.position())).front() == Ints{2, 3});
}

TEST_CASE("Position: a second loop goes on, and one after the end is an error") {
  auto epoch = (count_to(4) | alone()).epoch(0);
  CHECK(*epoch.begin() == 0);
  CHECK(drain(epoch) == Ints{1, 2, 3});
  CHECK_FAILS(epoch.begin(), "already ended");
}

TEST_CASE("Position: without Batch, ranks of unequal length end at the same position") {
  for (int rank = 0; rank < 3; ++rank) {
    auto epoch = (count_to(4) | as_rank(rank, 3)).epoch(0);
    drain(epoch);
    CHECK(epoch.position().consumed == 4);
  }
}

TEST_CASE("Position: a billion samples are a seek away") {
  const auto pipeline = std::views::iota(0, 1'000'000'000) | as_rank(1, 2) | ds::Batch{2};
  const auto last = pipeline.position_of(0, pipeline.steps() - 1);
  CHECK(drain(pipeline.resume(last)) == Batches{{999'999'997, 999'999'999}});
}

TEST_CASE("Position: it is refused where it would give other samples") {
  const ds::Position streamed = after_one_step(endless(0, 2));
  CHECK(*endless(0, 2).resume(streamed).begin() == Ints{4, 6});
  CHECK_FAILS(endless(0, 3).resume(streamed), "taken with a world size of 2");
  CHECK_FAILS(endless(1, 2).resume(streamed), "taken with rank 0");
  CHECK_FAILS(endless(0, 2, 4).resume(streamed), "taken with a worker count of 1");
  CHECK_FAILS(endless(0, 2, 1, 5).resume(streamed), "taken with a global batch of 4");
  CHECK_FAILS((OneShot{Ints{}} | as_rank(0, 2) | ds::Batch{2}).resume(streamed.unchecked()),
              "ended after 0");

  const auto indexed = [](int size) { return count_to(size) | alone() | ds::Batch{2}; };
  CHECK_FAILS(indexed(9).resume(numbers_of(streamed)), "taken on a stream");
  CHECK_FAILS(endless(0, 1).resume(numbers_of(after_one_step(indexed(9)))),
              "taken on an indexed pipeline");
  CHECK_FAILS(indexed(10).resume(numbers_of(after_one_step(indexed(9)))), "a sample count of 9");
  CHECK_FAILS(indexed(9).resume({.epoch = 0, .consumed = 10}), "the epoch has 9");
  CHECK_FAILS(indexed(9).resume({.epoch = 0, .consumed = -1}), "-1 samples");
  CHECK_FAILS(indexed(9).epoch(-1), "the epoch must be at least 0");
}

TEST_CASE("Position: another pipeline refuses it, and names the part that differs") {
  const auto shuffled = [](int first, int seed) {
    return std::views::iota(first, first + 9) | ds::Shuffle{seed} | alone() | ds::Batch{2};
  };
  const ds::Position position = after_one_step(shuffled(0, 1));
  CHECK_FAILS(shuffled(0, 2).resume(position),
              "stages: Shuffle seed 1 when it was saved, but Shuffle seed 2 now");
  CHECK_FAILS(shuffled(5, 1).resume(position), "9 numbers from 5 now");
  CHECK_FAILS(shuffled(0, 2).resume(shuffled(0, 1).position_of(0, 1)), "Shuffle seed 2 now");
  CHECK(drain(shuffled(0, 2).resume(position.unchecked())).size() == 4);

  const auto files = [](std::list<std::string> names) { return std::move(names) | alone(); };
  const ds::Position streamed = after_one_step(files({"/old/a", "/old/b"}));
  CHECK_FAILS(files({"/old/b", "/old/a"}).resume(streamed), "a range with hash");
  CHECK_FAILS(
      (files({"/old/a", "/old/b"}) | ds::Filter{[](const auto&) { return true; }}).resume(streamed),
      "Filter now");
  CHECK(*files({"/new/a", "/new/b"}).resume(streamed).begin() == "/new/b");
}

TEST_CASE("Position: one that the ranks of a stream share allows a rank to run dry before it") {
  const auto pipeline = [](int rank) {
    return std::list{0, 1, 2, 3, 4} | as_rank(rank, 3) | ds::Batch{1};
  };
  const ds::Position shared{.consumed = 2, .world_size = 3, .workers = 1, .batch = 3};
  auto dry = pipeline(2).resume(shared);
  CHECK(dry.position().consumed == 1);
  CHECK(drain(dry).empty());
  CHECK(dry.samples() == 0);
}

TEST_CASE("Position: the texts of both versions are fixed, and anything else is refused") {
  const auto pipeline = std::views::iota(0, 99) | ds::Shuffle{7} | alone() | ds::Batch{20};
  const ds::Position position = pipeline.position_of(3, 2);
  const std::string first = "ddpstream-position-1 3 40 8 99 -1 -1 -1 -1";
  const std::string second =
      "ddpstream-position-2 3 40 8 99 -1 -1 -1 -1; data=; details=99 numbers from 0; "
      "stages=Shuffle seed 7; end";
  CHECK(position.to_string() == second);
  CHECK(ds::Position::parse(second + "\n") == position);
  CHECK(numbers_of(ds::Position::parse(first + "\n")) == numbers_of(position));
  for (const std::string& text : {first, second}) {
    CHECK(drain(pipeline.resume(ds::Position::parse(text))) == drain(pipeline.resume(position)));
    for (std::size_t size = 0; size < text.size(); ++size) {
      CHECK_FAILS(ds::Position::parse(text.substr(0, size)), "is not a position");
    }
    CHECK_FAILS(ds::Position::parse(text + " 1"), "is not a position");
  }

  const ds::Position odd{.identity = ds::detail::Identity{{{"a=b; ", "; end\n%41 é "}}}};
  CHECK(ds::Position::parse(odd.to_string()) == odd);
}
