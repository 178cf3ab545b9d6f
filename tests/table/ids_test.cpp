#include "table/write_parquet.hpp"

namespace {

void write_visits(const std::filesystem::path& path, const std::string& cities) {
  write_parquet(path, {{"user", arrow::int64(), "[9007199254740993, 2, 2, 3]"},
                       {"day", arrow::int64(), "[0, 1, 2, 3]"},
                       {"city", arrow::utf8(), cities},
                       {"x", arrow::float64(), "[0, 2, 100, 100]"},
                       {"y", arrow::float64(), "[0, 1, 0, 1]"}});
}

auto arrays_of(const auto& samples) { return samples | alone() | ds::Batch{9} | ds::ToArrays{}; }
auto whole(const auto& batches) { return drain(batches.epoch(0)).at(0); }

template <class T>
std::vector<T> values_of(const ds::Array<T>& array) {
  return {array.begin(), array.end()};
}

}  // namespace

TEST_CASE("table: exact columns, a split by a column, and Normalize with no argument") {
  const TemporaryFolder folder;
  write_visits(folder / "a.parquet", R"(["b", "a", "c", "a"])");
  const auto rows = ds::parquet(folder.path(), {.label = "y", .features = {"x"}},
                                {.columns = {"user", "city"}, .hashed = {{"user", 10}}});
  const ds::SplitByTime split{2, "day"};
  const auto train = whole(arrays_of(rows | split.train()) | ds::Normalize{});
  CHECK(values_of(train.x) == std::vector{-1.0F, 1.0F});
  CHECK(values_of(std::get<ds::Array<ds::Index>>(train.columns.at("user"))) ==
        std::vector<ds::Index>{9007199254740993, 2});
  CHECK(train.text.at("city") == std::vector<std::string>{"b", "a"});
  CHECK(std::get<std::int64_t>(train.records[0].column("user")) == 9007199254740993);
  CHECK(std::get<std::string_view>(train.records[1].column("city")) == "a");
  CHECK_FAILS(train.records[0].column("x"), "no column \"x\"");

  const auto valid = arrays_of(rows | split.valid());
  CHECK(values_of(whole(valid | ds::Normalize{}).x) == std::vector{99.0F, 99.0F});
  CHECK(whole(valid).cat.data()[0] == train.cat.data()[1]);
  CHECK_FAILS(whole(valid | ds::Normalize{ds::measure(rows)}), "split holds out");
  for (int seed = 0; seed < 20; ++seed) {
    const auto users = rows | ds::SplitByKey{0.5, "user"}.seed(seed).train();
    const auto is_second = [](const auto& row) { return row.key() == 1 || row.key() == 2; };
    CHECK(std::ranges::count_if(samples_of(users), is_second) != 1);
  }
}

TEST_CASE("table: a second table is refused other codes, and like gives it the first one's") {
  const TemporaryFolder folder;
  write_visits(folder / "train.parquet", R"(["b", "a", "c", "a"])");
  write_visits(folder / "valid.parquet", R"(["c", "c", "b", "d"])");
  const auto open = [&](const char* name) {
    return ds::parquet(folder / name, {.label = "y", .drop = {"user"}}, {.categorical = {"city"}});
  };
  const auto windows = [](const auto& table) {
    return table | ds::GroupBy{}.order_by("day") | ds::SlidingWindow<1>{}.horizon(0);
  };
  const auto source = open("train.parquet");
  const auto training = windows(source);
  const auto train = arrays_of(training);
  CHECK(values_of(whole(train).cat) == std::vector<ds::Index>{2, 1, 3, 1});
  CHECK_FAILS(whole(arrays_of(windows(open("valid.parquet")))), "another code for \"b\"");
  for (const auto& like : {ds::like(training), ds::like(source)}) {
    const auto valid = arrays_of(windows(ds::parquet(folder / "valid.parquet", like)));
    CHECK(values_of(whole(valid).cat) == std::vector<ds::Index>{3, 3, 2, 0});
  }
}
