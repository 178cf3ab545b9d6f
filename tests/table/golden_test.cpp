#include "golden.hpp"

#include "table/write_parquet.hpp"

namespace {

/// 162,000 rows of 4,000 users. Each row's value is its number.
std::vector<Row> golden_rows() {
  Ints lengths;
  for (int id = 0; id < 4000; ++id) lengths.push_back(1 + (id * 37 % 80));
  std::vector<Row> rows = panel(lengths);
  for (int number = 0; Row& row : rows) row.value = number++;
  return rows;
}

/// Folds epoch 3 of every rank: each batch's size, and each window's first row.
std::uint64_t fold_order(const auto& windows, int world) {
  Fold fold;
  for (int rank = 0; rank < world; ++rank) {
    const auto batches = windows | first_feature() | as_rank(rank, world) | ds::Batch{100};
    for (const Ints& batch : batches.epoch(3)) {
      fold.add(batch.size());
      for (const int value : batch) fold.add(value);
    }
  }
  return fold.value;
}

}  // namespace

TEST_CASE("golden: the order and the ids of a table with several blocks") {
  const TemporaryFolder data;
  std::vector<Row> rows = golden_rows();
  write_rows(data / "sorted.parquet", rows, 5000);
  std::ranges::stable_sort(rows, {}, &Row::day);
  write_rows(data / "by-day.parquet", rows, 5000);
  const auto windows = [&](const char* file, ds::Index block_rows) {
    return table_groups(data / file, {.label = "y", .block_rows = block_rows}) | windows_of_four();
  };
  const ds::Shuffle shuffle{42};

  // Blocks of fewer than 32,768 windows are permuted whole.
  const auto small = windows("sorted.parquet", 7000);
  CHECK(fold_order(small, 2) == 0x9a9a6c304952a01c);
  CHECK(fold_order(small | shuffle, 1) == 0x762ab9aad136ce24);
  CHECK(fold_order(small | shuffle, 3) == 0xf64565c1e9a810b2);
  CHECK(fold_order(small | shuffle.lanes(5), 2) == 0xac5a04544b4ec9f1);
  CHECK(fold_order(small | ds::SplitByKey{0.2}.train() | shuffle, 2) == 0x0ea72f37a50d8a67);
  CHECK(fold_order(small | shuffle | ds::SplitByKey{0.2}.train(), 2) == 0x18dbff73e024423c);
  CHECK(fold_order(small | ds::SplitByTime{30}.valid() | shuffle, 2) == 0xbf8be8ce86c20355);
  CHECK(fold_order(windows("by-day.parquet", 7000) | shuffle, 2) == 0x4e288cf893fb5b49);

  // Larger ones are read in spells.
  const auto large = windows("sorted.parquet", 55'000);
  CHECK(fold_order(large | shuffle, 1) == 0x91160059c8b39206);
  CHECK(fold_order(large | shuffle, 5) == 0x040ebb940ad54333);
  CHECK(fold_order(large | shuffle.lanes(1), 2) == 0x8873e9e158e8a98c);
  CHECK(fold_order(large | shuffle.lanes(3), 4) == 0x78e7829cf2e448d5);
  CHECK(fold_order(windows("by-day.parquet", 50'000) | shuffle, 2) == 0x17f8189260f71e40);

  CHECK(fold_ids(small | shuffle | as_rank(1, 8)) == 0x228fe9d002e4f6c9);
  CHECK(fold_ids(windows("by-day.parquet", 7000) | as_rank(1, 8)) == 0x4665ab7781f27c75);
}
