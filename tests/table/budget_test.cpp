#include "table/write_parquet.hpp"

namespace {

std::vector<Row> many_rows() {
  Ints lengths;
  for (int id = 0; id < 2000; ++id) lengths.push_back(1 + (id * 37 % 60));
  return panel(lengths);
}

/// Uses each way of looking at a block: times, keys and rows.
auto paged_batches(const auto& groups) {
  return groups | windows_of_four().max_gap(1) | ds::SplitByKey{0.1}.train() |
         ds::SplitByTime{50}.train() | ds::Shuffle{4}.lanes(4) | first_feature() | as_rank(1, 2) |
         ds::Batch{16} | ds::WorkerShard<2>{};
}

ds::Bytes least_in(const ds::Error& refusal) {
  const std::string text = refusal.what();
  const std::string lead = "too small; the least is ";
  const std::size_t at = text.find(lead) + lead.size();
  return ds::Bytes::parse(text.substr(at, text.find('.', at) - at));
}

/// What the refusal of a tiny budget names as the least.
ds::Bytes least_for(const auto& run) {
  try {
    run(ds::Bytes{1});
  } catch (const ds::Error& error) {
    return least_in(error);
  }
  throw std::logic_error{"a budget of one byte was accepted"};
}

}  // namespace

TEST_CASE("budget: the least that a refusal names gives the batches of a table in memory") {
  const TemporaryFolder data;
  const TemporaryFolder cache;
  std::vector<Row> rows = many_rows();
  std::erase_if(rows, [](const Row& row) { return row.value % 29 == 0; });
  SUBCASE("in order, with row groups like blocks") { write_rows(data / "a.parquet", rows, 2000); }
  SUBCASE("in order, with long row groups") { write_rows(data / "a.parquet", rows, 12'000); }
  SUBCASE("in any order") {
    write_rows(data / "a.parquet", samples_of(rows | ds::Shuffle{1}), 2000);
  }

  const auto groups = [&](ds::Bytes memory) {
    return table_groups(data.path(), {.label = "y",
                                      .where = "day != 7",
                                      .memory = memory,
                                      .cache = cache.path(),
                                      .block_rows = 2000});
  };
  const auto epoch = [&](ds::Bytes memory) {
    return drain(paged_batches(groups(memory)).epoch(1));
  };
  const Batches in_memory = epoch("1G");
  REQUIRE(in_memory.size() > 200);
  CHECK(std::filesystem::is_empty(cache.path()));

  // Finding the gaps holds one block, and is refused first. The epoch may then ask for more.
  ds::Bytes least = least_for(epoch);
  try {
    epoch(least);
  } catch (const ds::Error& error) {
    least = least_in(error);
  }
  CHECK_FALSE(ds::summarize(groups(least)).in_memory);
  CHECK(epoch(least) == in_memory);
  CHECK(ds::measure(groups(least)).features == ds::measure(groups("1G")).features);

  const auto paged = paged_batches(groups(least));
  CHECK(drain(paged.resume(paged.position_of(1, 150))) ==
        Batches(in_memory.begin() + 150, in_memory.end()));
}

TEST_CASE("budget: a position resumes on other ranks in what a fresh epoch needs") {
  const TemporaryFolder data;
  const TemporaryFolder cache;
  write_rows(data / "a.parquet", many_rows(), 200);
  const auto windows = [&](ds::Bytes memory) {
    return table_groups(
               data.path(),
               {.label = "y", .memory = memory, .cache = cache.path(), .block_rows = 200}) |
           windows_of_four() | ds::Shuffle{4} | first_feature();
  };
  const auto batches = [](const auto& samples, int rank, int world) {
    return samples | as_rank(rank, world) | ds::Batch::global(992) | ds::Take{12};
  };
  for (const auto& [before, after] : {std::pair{32, 31}, std::pair{2, 3}}) {
    const ds::Position position = batches(windows("1G"), 0, before).position_of(0, 9);
    const auto steps_of = [&](const auto& samples, int world) {
      Batches steps(3);
      for (int rank = 0; rank < world; ++rank) {
        const Batches own = drain(batches(samples, rank, world).resume(position));
        for (std::size_t i = 0; i < 3; ++i) steps[i] = sorted(steps[i] + own.at(i));
      }
      return steps;
    };
    const auto fresh = [&, world = after](ds::Bytes memory) {
      drain(batches(windows(memory), 0, world).epoch(0));
    };
    CHECK(steps_of(windows(least_for(fresh)), after) == steps_of(windows("1G"), before));
  }
}

TEST_CASE("budget: windows that the user keeps are never overwritten") {
  const TemporaryFolder data;
  const TemporaryFolder cache;
  write_rows(data / "a.parquet", many_rows(), 500);
  const auto groups = table_groups(
      data.path(), {.label = "y", .memory = "100K", .cache = cache.path(), .block_rows = 500});
  REQUIRE_FALSE(ds::summarize(groups).in_memory);
  const std::vector<ds::TableWindow> kept = samples_of(groups | windows_of_four());
  CHECK(samples_of(kept | first_feature()) ==
        samples_of(many_rows() | by_user() | windows_of_four() | first_value()));
}

TEST_CASE("budget: a group that is too large for it is named") {
  const TemporaryFolder data;
  const TemporaryFolder cache;
  write_rows(data / "a.parquet", panel({5, 20'000, 5}), 500);
  const auto groups = table_groups(
      data.path(), {.label = "y", .memory = "100K", .cache = cache.path(), .block_rows = 5});
  CHECK_FAILS(samples_of(groups | windows_of_four()), "the key 2 has 20000 rows");
  CHECK_FAILS(groups | ds::SlidingWindow<>{20'000'000}, "at most 16777216 rows");
}

TEST_CASE("budget: where no group fills a block, smaller blocks are suggested") {
  const TemporaryFolder data;
  write_rows(data / "a.parquet", many_rows(), 2000);
  const auto groups =
      table_groups(data.path(), {.label = "y", .memory = "1K", .block_rows = 20'000});
  CHECK_FAILS(samples_of(groups | windows_of_four()), "A smaller block_rows may lower it");
}

TEST_CASE("budget: sorting the longest group counts") {
  const TemporaryFolder data;
  const TemporaryFolder cache;
  constexpr int rows = 200'000;
  write_rows(data / "a.parquet", samples_of(panel({rows}) | ds::Shuffle{1}), 500);
  const auto summary = [&](ds::Bytes memory) {
    return ds::summarize(
        table_groups(data.path(), {.label = "y", .memory = memory, .cache = cache.path()}));
  };
  // A row takes 12 bytes and 4 for each feature, 4 for its place, and 16 while it is sorted.
  const ds::Index row_bytes = 12 + (4 * std::ssize(summary("1G").features)) + 4 + 16;
  CHECK(summary(rows * (row_bytes + 1)).in_memory);
  CHECK_FALSE(summary(rows * (row_bytes - 1)).in_memory);

  // Short groups are sorted one at a time, though they make one block.
  write_rows(data / "a.parquet", samples_of(panel(Ints(rows / 50, 50)) | ds::Shuffle{1}), 500);
  REQUIRE(summary("1G").blocks == 1);
  CHECK(summary(rows * (row_bytes - 8)).in_memory);
}
