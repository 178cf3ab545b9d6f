#include <ddpstream/array.hpp>

#include "support.hpp"

namespace {

auto arrays_of(const auto& source, int rank = 0, int world = 1) {
  return drain((source | as_rank(rank, world) | ds::Batch{100} | ds::ToArrays{}).epoch(0)).at(0);
}

template <class T>
bool holds(const ds::Array<T>& array, const std::vector<ds::Index>& shape,
           const std::vector<T>& values) {
  return array.shape() == shape && std::ranges::equal(array, values);
}

}  // namespace

TEST_CASE("ToArrays: numbers and arrays keep their types") {
  CHECK(holds<int>(arrays_of(Ints{1, 2}), {2}, {1, 2}));
  CHECK(holds<bool>(arrays_of(std::vector{true, false}), {2}, {true, false}));
  using Grid = std::array<std::array<std::uint8_t, 3>, 2>;
  const std::vector grids{Grid{{{1, 2, 3}, {4, 5, 6}}}};
  CHECK(holds<std::uint8_t>(arrays_of(grids), {1, 2, 3}, {1, 2, 3, 4, 5, 6}));
  CHECK(holds<std::uint8_t>(arrays_of(grids, 1, 2), {0, 2, 3}, {}));
}

TEST_CASE("ToArrays: pairs, tuples and texts") {
  const auto sample = [](int n) { return std::pair{std::to_string(n), std::tuple{n, n > 0, 0.5}}; };
  const auto [names, rest] = arrays_of(count_to(2) | ds::Map{sample});
  CHECK(names == std::vector<std::string>{"0", "1"});
  CHECK(holds<int>(std::get<0>(rest), {2}, {0, 1}));
  CHECK(holds<bool>(std::get<1>(rest), {2}, {false, true}));
  CHECK(holds<double>(std::get<2>(rest), {2}, {0.5, 0.5}));
}

TEST_CASE("ToArrays: vectors and groups are padded, with their lengths") {
  const auto vectors = arrays_of(Batches{{1}, {}, {2, 3}});
  CHECK(holds<int>(vectors.values, {3, 2}, {1, 0, 0, 0, 2, 3}));
  CHECK(holds<ds::Index>(vectors.lengths, {3}, {1, 0, 2}));
  const auto groups = arrays_of(count_to(5) | ds::GroupBy{[](int n) { return n % 2; }});
  CHECK(holds<int>(groups.values, {2, 3}, {0, 2, 4, 1, 3, 0}));
}

TEST_CASE("ToArrays: the windows of a range") {
  const auto windows = count_to(5) | ds::SlidingWindow<2>{}.targets(2);
  const auto batch = arrays_of(windows);
  CHECK(holds<int>(batch.x, {2, 2}, {0, 1, 1, 2}));
  CHECK(holds<int>(batch.y, {2, 2}, {2, 3, 3, 4}));
  CHECK(batch.windows.at(1).front() == 1);
  CHECK(holds<int>(arrays_of(windows, 2, 3).x, {0, 0}, {}));
}

TEST_CASE("ToArrays: recycling never changes an array that is still held") {
  constexpr int size = 20'000;  // Large enough to be recycled.
  const auto pipeline = std::views::iota(0, 30 * size) | alone() | ds::Batch{size} |
                        ds::WorkerShard<2>{} | ds::ToArrays{};
  std::vector<ds::Array<int>> held;
  for (int step = 0; const ds::Array<int>& batch : pipeline.epoch(0)) {
    if (step++ % 7 == 0) held.push_back(batch);
  }
  REQUIRE(held.size() == 5);
  for (int first = 0; const ds::Array<int>& batch : held) {
    CHECK(std::ranges::equal(batch, std::views::iota(first, first + size)));
    first += 7 * size;
  }
}

TEST_CASE("Array: its shape is checked") {
  CHECK(ds::Array<float>{}.size() == 0);
  CHECK(ds::Array<float>({2, 3}).size() == 6);
  CHECK_FAILS(ds::Array<float>({2, -1}), "cannot have the shape [2, -1]");
  CHECK_FAILS(ds::Array<float>({1LL << 40, 1LL << 40}), "cannot have the shape");
}
