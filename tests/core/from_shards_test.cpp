#include <atomic>
#include <stdexcept>

#include "contract.hpp"

namespace {

/// Shard `n` has the samples {100 n}, {100 n + 1}, ..., and `n % 7` of them.
Batches load_numbered(int shard) {
  Batches samples;
  for (const int i : count_to(shard % 7)) samples.push_back({(100 * shard) + i});
  return samples;
}

Ints all_numbered(int shards) {
  Ints all;
  for (const int shard : count_to(shards)) all = all + flat(load_numbered(shard));
  return all;
}

}  // namespace

TEST_CASE("from_shards: it keeps the contract, alone and composed") {
  const auto shards = ds::from_shards(count_to(12), load_numbered);
  CHECK(flat(samples_of(shards)) == all_numbered(12));
  CHECK(check_indexed_contract(shards) == all_numbered(12));
  CHECK(check_indexed_contract(shards | ds::Shuffle{1}.lanes(4)) == all_numbered(12));
  CHECK(check_indexed_contract(ds::Mix{shards, shards}.lanes(2)) ==
        sorted(all_numbered(12) + all_numbered(12)));
}

TEST_CASE("from_shards: with sizes, the workers of a rank load each shard about once") {
  std::atomic<int> loads = 0;
  const auto load = [&](int shard) { return ++loads, Ints(50, shard); };
  const auto batches =
      ds::from_shards(count_to(64), load, {.sizes = std::vector<ds::Index>(64, 50)}) |
      ds::Shuffle{0} | alone() | ds::Batch{16} | ds::WorkerShard<3>{};
  CHECK(batches.samples() == 3200);
  CHECK(loads == 0);
  CHECK(flat(drain(batches.epoch(0))).size() == 3200);
  CHECK(loads >= 64);
  CHECK(loads <= 64 * 6 / 5);  // A worker that lags may find a shard evicted.
}

TEST_CASE("from_shards: wrong sizes and a failing load are errors") {
  CHECK_FAILS(ds::from_shards(Ints{}, load_numbered).samples(), "the list of shards is empty");
  CHECK_FAILS(ds::from_shards(Ints{1, 2}, load_numbered, {.sizes = {1}}).samples(),
              "2 shards and 1 sizes");
  CHECK_FAILS(samples_of(ds::from_shards(Ints{1, 2}, load_numbered, {.sizes = {1, 3}})),
              "shard 1: the shard has 2 samples, and 3 were expected");
  const auto fails = [](int /*shard*/) -> Ints { throw std::domain_error{"no"}; };
  CHECK_THROWS_AS(samples_of(ds::from_shards(Ints{1}, fails, {.sizes = {1}})), std::domain_error);
  CHECK(samples_of(ds::from_shards(Ints{0, 7}, load_numbered) | ds::Shuffle{0}).empty());
}
