#include <fstream>

#include "table/write_parquet.hpp"

namespace {

int value_of(const Row& row) { return row.value; }
int value_of(const ds::TableRow& row) { return static_cast<int>(row.features[0]); }
int label_of(const Row& row) { return -row.value; }
int label_of(const ds::TableRow& row) { return static_cast<int>(row.label); }

/// The same stages, whatever made the groups.
auto batches_of(const auto& groups, int rank, int world) {
  const auto spell = [](const auto& window, ds::Random& random) {
    Ints values{label_of(window.target()), static_cast<int>(random.below(1000))};
    for (const auto& row : window) values.push_back(value_of(row));
    return values;
  };
  return groups | ds::SlidingWindow<3>{}.max_gap(2) | ds::SplitByKey{0.2}.train() |
         ds::SplitByTime{25}.train() | ds::Shuffle{9} | ds::RandomMap{1, spell} |
         as_rank(rank, world) | ds::Batch{3} | ds::WorkerShard<2>{};
}

std::vector<Row> shuffled(const std::vector<Row>& rows) {
  return samples_of(rows | ds::Shuffle{1});
}

}  // namespace

TEST_CASE("table: the same stages give the same batches as on a vector, from any position") {
  std::vector<Row> rows = panel({30, 2, 17, 9, 21, 4, 12, 8});
  std::erase_if(rows, [](const Row& row) { return row.day >= 11 && row.day <= 12; });
  SUBCASE("rows in order") {}
  SUBCASE("rows in any order, and equal times") {
    rows.push_back({.id = 1, .day = 5, .value = 999});
    rows = shuffled(rows);
  }
  const TemporaryFolder folder;
  write_rows(folder / "a/part.parquet", {rows.begin(), rows.begin() + 40}, 7);
  write_rows(folder / "b.parquet", {rows.begin() + 40, rows.end()}, 7);

  for (const int world : {1, 3}) {
    const auto from_vector = batches_of(rows | by_user(), world - 1, world);
    const auto from_table =
        batches_of(table_groups(folder.path(), {.label = "y", .repeats = ds::Repeats::keep}),
                   world - 1, world);
    REQUIRE(from_vector.samples() > 20);
    for (ds::Index consumed = 0; consumed <= from_vector.samples(); ++consumed) {
      const ds::Position position{.epoch = 1, .consumed = consumed};
      REQUIRE(drain(from_table.resume(position)) == drain(from_vector.resume(position)));
    }
  }
}

TEST_CASE("table: the panel gives its 14 windows in any layout, block size and world") {
  const TemporaryFolder folder;
  SUBCASE("row groups of three") { write_rows(folder / "all.parquet", panel(), 3); }
  SUBCASE("a folder for each day, with shuffled rows") {
    for (int day = 1; day <= 10; ++day) {
      std::vector<Row> rows = shuffled(panel());
      std::erase_if(rows, [day](const Row& row) { return row.day != day; });
      write_rows(folder / ("date=" + std::to_string(day) + "/part-0.parquet"), rows);
    }
  }
  SUBCASE("an id whose later days are in the earlier file") {
    const std::vector<Row> rows = panel();
    write_rows(folder / "a.parquet", {rows.begin() + 5, rows.begin() + 10});
    write_rows(folder / "b.parquet", std::vector(rows.begin(), rows.begin() + 5) +
                                         std::vector(rows.begin() + 10, rows.end()));
  }
  for (const int block_rows : {1, 8, 1000}) {
    const auto windows = table_groups(folder.path(), {.label = "y", .block_rows = block_rows}) |
                         windows_of_four() | ds::Shuffle{3} | first_feature();
    for (const int world : {1, 2, 3, 16}) {
      Ints all;
      for (int rank = 0; rank < world; ++rank) {
        all = all +
              flat(drain(
                  (windows | as_rank(rank, world) | ds::Batch{2} | ds::WorkerShard<4>{}).epoch(0)));
      }
      CHECK(sorted(all) == panel_windows());
    }
  }
}

TEST_CASE("table: markers and leftovers are no data, but a file of no bytes is an error") {
  const TemporaryFolder folder;
  write_rows(folder / "part-0.parquet", panel());
  write_rows(folder / "part-1.parquet", {});
  write_rows(folder / "_temporary/0/part-0.parquet", panel());
  std::ofstream{folder / "_SUCCESS"}.flush();
  std::ofstream{folder / ".part-0.parquet.crc"} << "crc";
  CHECK(samples_of(table_groups(folder.path()) | windows_of_four() | first_feature()) ==
        panel_windows());

  std::ofstream{folder / "part-9.parquet"}.flush();
  CHECK_FAILS(ds::summarize(table_groups(folder.path())),
              "part-9.parquet: not a whole Parquet file");
}

TEST_CASE("table: blocks end with row groups where the rows are in order") {
  const TemporaryFolder folder;
  write_rows(folder / "all.parquet", panel(Ints(40, 10)), 110);
  const auto blocks = [&](int rows) {
    return ds::summarize(table_groups(folder.path(), {.label = "y", .block_rows = rows})).blocks;
  };
  CHECK(blocks(100) == 4);
  CHECK(blocks(220) == 2);
  CHECK(blocks(10) == 40);

  // Equally many blocks with other bounds give another order, so a checkpoint must tell them apart.
  write_rows(folder / "all.parquet", shuffled(panel(Ints(40, 10))));
  REQUIRE(blocks(200) == blocks(300));
  const auto fingerprint = [&](int rows) {
    return table_groups(folder.path(), {.label = "y", .block_rows = rows})
        .node()
        .open({})
        .store()
        ->rows()
        .fingerprint();
  };
  CHECK(fingerprint(200) != fingerprint(300));
}

TEST_CASE("table: a window stays valid after its pipeline has gone") {
  const TemporaryFolder folder;
  write_rows(folder / "all.parquet", panel());
  const ds::TableWindow last =
      samples_of(table_groups(folder / "all.parquet") | windows_of_four()).back();
  CHECK(last.key() == 4);
  CHECK(last.time() == 4);
  CHECK(last.target().label == -404);
}
