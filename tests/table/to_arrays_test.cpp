#include "table/write_parquet.hpp"

TEST_CASE("ToArrays: the windows of a table, plain and normalised") {
  const TemporaryFolder folder;
  write_rows(folder / "a.parquet", panel({5}));
  const auto arrays = table_groups(folder.path()) | ds::SlidingWindow<2>{}.targets(2) | alone() |
                      ds::Batch{9} | ds::ToArrays{};
  const ds::WindowArrays<ds::TableBlock> batch = drain(arrays.epoch(0)).at(0);
  CHECK(batch.x.shape() == std::vector<ds::Index>{2, 2, 1});
  CHECK(std::ranges::equal(batch.x, std::array{101.F, 102.F, 102.F, 103.F}));
  CHECK(batch.y.shape() == std::vector<ds::Index>{2, 2});
  CHECK(std::ranges::equal(batch.y, std::array{-103.F, -104.F, -104.F, -105.F}));
  CHECK(batch.windows.at(1).time() == 3);

  const ds::Normalization scale{.features = {{.mean = 102, .deviation = 0.5}}, .label = {}};
  const auto scaled = drain((arrays | ds::Normalize{scale}).epoch(0)).at(0);
  CHECK(std::ranges::equal(scaled.x, std::array{-2.F, 0.F, 0.F, 2.F}));
}

TEST_CASE("rehearse: the windows of a table that has no time") {
  const TemporaryFolder folder;
  write_rows(folder / "a.parquet", panel());
  const auto windows = ds::parquet(folder.path()) | ds::GroupBy{"id"} | windows_of_four();
  CHECK(ds::rehearse(windows | alone() | ds::Batch{2}, 3).exactly_once());
}

namespace {

/// Shop 1 lacks day 3, and shop 2 has a short history. Each has a price for the day after its last
/// sale.
void write_shops(const std::string& path) {
  write_parquet(path, {{"id", arrow::int64(), "[1, 1, 1, 1, 2, 2, 2]"},
                       {"day", arrow::int32(), "[1, 2, 4, 5, 3, 4, 5]"},
                       {"city", arrow::utf8(), R"(["b", "b", "b", "b", "a", "a", "a"])"},
                       {"price", arrow::float32(), "[1, 2, 3, 4, 5, 6, 7]"},
                       {"sales", arrow::int32(), "[10, 30, 50, null, 7, 9, null]"}});
}

template <class T>
bool holds(const ds::Array<T>& array, std::initializer_list<T> values) {
  return std::ranges::equal(array, values);
}

}  // namespace

TEST_CASE("ToArrays: columns with roles, for training and for a forecast") {
  const TemporaryFolder folder;
  write_shops(folder / "a.parquet");
  ds::Columns columns{.categorical = {"city"},
                      .future_features = {"price"},
                      .static_features = {"city"},
                      .labels = {"sales"},
                      .every = "1"};
  const auto groups = [&] {
    return ds::parquet(folder.path(), {.features = {"sales"}}, columns) |
           ds::GroupBy{"id"}.order_by("day");
  };
  const auto batch_of = [](const auto& windows) {
    return drain((windows | alone() | ds::Batch{9} | ds::ToArrays{}).epoch(0)).at(0);
  };
  const auto window = ds::SlidingWindow<2>{}.min_length(1);
  const auto train = groups() | window | ds::SplitByTime{3}.train() | ds::Scale::by_key();
  const ds::ColumnArrays<ds::ColumnBlock> first = batch_of(train);
  CHECK(holds(first.x, {0.F, 0.F, -1.F, 1.F}));
  CHECK(holds(first.mask, {false, true}));
  CHECK(holds(first.y, {1.F}));

  columns.vocabulary = ds::columns_of(train).vocabulary;
  const auto ahead = groups() | window.forecast() | ds::Scale::by_key();
  const ds::ColumnArrays<ds::ColumnBlock> next = batch_of(ahead);
  CHECK(holds(next.x, {0.F, 0.F, 3.F, 3.F, -1.F, 5.F, 1.F, 6.F}));
  CHECK(holds(next.future_x, {4.F, 7.F}));
  CHECK(holds<ds::Index>(next.static_cat, {1, 0}));
  CHECK(holds(next.center, {20.F, 8.F}));
  CHECK(holds(next.y_mask, {false, false}));
  CHECK(next.windows.at(1).target_time() == 5);
  CHECK(ds::columns_of(ahead).unknown == std::map<std::string, ds::Index>{{"city", 1}});
}

TEST_CASE("ToArrays: plain rows, with their text") {
  const TemporaryFolder folder;
  write_shops(folder / "a.parquet");
  const auto rows = ds::parquet(
      folder.path(), {.label = "price", .features = {"day", "city"}, .cache = folder / "cache"});
  const auto batches = rows | ds::RankShard{ds::Shard{1, 2}} | ds::Batch{9} | ds::ToArrays{};
  const ds::RecordArrays<ds::ColumnBlock> batch = drain(batches.epoch(0)).at(0);
  CHECK(holds(batch.x, {2.F, 5.F, 4.F}));
  CHECK(holds(batch.y, {2.F, 4.F, 6.F}));
  CHECK(batch.text.at("city") == std::vector<std::string>{"b", "b", "a"});
  CHECK(batch.records.at(2).key() == 5);
  CHECK(ds::rehearse(rows | ds::Shuffle{1} | alone() | ds::Batch{2}, 3).exactly_once());
}

TEST_CASE("label and labels: the same windows and values, but for the shape of y") {
  const TemporaryFolder folder;
  write_parquet(folder / "a.parquet", {{"id", arrow::int64(), "[1, 1, 1, 1, 1, 2, 2, 2, 2]"},
                                       {"day", arrow::int64(), "[0, 1, 2, 3, 4, 0, 1, 2, 3]"},
                                       {"x", arrow::float64(), "[3, 1, 4, 1, 5, 9, 2, 6, 5]"},
                                       {"y", arrow::float64(), "[2, 7, 1, null, 8, 2, 8, 1, 8]"}});
  const auto batch_of = [](const auto& table) {
    const auto groups = table | ds::GroupBy{"id"}.order_by("day");
    const auto arrays = groups | ds::SlidingWindow<2>{} | ds::Shuffle{1} | alone() | ds::Batch{99} |
                        ds::ToArrays{} | ds::Normalize{ds::measure(groups)};
    return drain(arrays.epoch(0)).at(0);
  };
  const auto one = batch_of(ds::parquet(folder.path(), {.label = "y"}));
  const auto other = batch_of(ds::parquet(folder.path(), {}, {.labels = {"y"}}));
  CHECK(one.y.shape() == std::vector<ds::Index>{4, 1});
  CHECK(other.y.shape() == std::vector<ds::Index>{4, 1, 1});
  CHECK(std::ranges::equal(one.x, other.x));
  CHECK(std::ranges::equal(one.y, other.y));
}
