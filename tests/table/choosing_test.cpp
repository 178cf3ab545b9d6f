#include <fstream>
#include <map>

#include "table/write_parquet.hpp"

namespace {

Column four(const std::string& name, const std::string& json) {
  return {name, arrow::int32(), json};
}

Ints values_of(const auto& groups) {
  return samples_of(groups | ds::SlidingWindow<1>{}.horizon(0) | first_feature());
}

}  // namespace

TEST_CASE("nulls: a column that is widened, then all null, then absent") {
  const TemporaryFolder folder;
  const Column id = four("id", "[1, 1]");
  write_parquet(folder / "a.parquet", {id, four("day", "[1, 2]"), four("x", "[1, 2]")});
  write_parquet(folder / "b.parquet",
                {{"x", arrow::float64(), "[3, 4]"}, four("day", "[3, 4]"), id});
  write_parquet(folder / "c.parquet",
                {id, four("day", "[5, 6]"), {"x", arrow::null(), "[null, null]"}});
  const auto under = [&](ds::Nulls nulls) {
    return values_of(table_groups(folder.path(), {.nulls = nulls}));
  };
  CHECK_FAILS(under(ds::Nulls::error), "c.parquet: column \"x\" has a null in row 0");
  CHECK(under(ds::Nulls::skip) == Ints{1, 2, 3, 4});
  CHECK(under(ds::Nulls::zero) == Ints{1, 2, 3, 4, 0, 0});
  CHECK(under(ds::Nulls::ffill) == Ints{1, 2, 3, 4, 4, 4});

  write_parquet(folder / "d.parquet", {id, four("day", "[7, 8]")});
  CHECK(under(ds::Nulls::ffill) == Ints{1, 2, 3, 4, 4, 4, 4, 4});
  CHECK_FAILS(under(ds::Nulls::error), "d.parquet: there is no column \"x\", which other files");
}

TEST_CASE("nulls: null keys never form a group") {
  const TemporaryFolder folder;
  for (const char* id : {"1", "2", "__HIVE_DEFAULT_PARTITION__"}) {
    write_parquet(folder / (std::string{"id="} + id + "/a.parquet"),
                  {four("day", "[1, 2, 3, 4]"), four("x", "[5, 6, 7, 8]")});
  }
  for (const auto nulls : {ds::Nulls::error, ds::Nulls::zero, ds::Nulls::ffill}) {
    CHECK_FAILS(ds::summarize(table_groups(folder.path(), {.nulls = nulls})), "a null key or time");
  }
  const auto groups = table_groups(folder.path(), {.nulls = ds::Nulls::skip});
  CHECK(ds::summarize(groups | windows_of_four()).windows == 2);
  CHECK(ds::summarize(groups).skipped_rows == 4);
  CHECK(ds::summarize(groups).nulls == std::map<std::string, ds::Index>{{"id", 4}});
}

TEST_CASE("nulls: ffill follows time within a group, and no label is invented") {
  const TemporaryFolder folder;
  write_parquet(folder / "a.parquet",
                {four("id", "[1, 2, 1, 1, 2, 1]"), four("day", "[3, 1, 1, 2, 2, 4]"),
                 four("x", "[null, null, 1, 2, 9, 4]"), four("y", "[0, 0, 0, null, 0, 0]")},
                2);
  const auto groups = table_groups(folder.path(), {.label = "y", .nulls = ds::Nulls::ffill});
  CHECK(values_of(groups) == Ints{1, 2, 4, 0, 9});

  // Day 2 is no label, but it is still an input.
  const auto windows = groups | ds::SlidingWindow<1>{};
  CHECK(samples_of(windows | first_feature()) == Ints{2, 2, 0});
  CHECK(ds::summarize(windows).unlabelled == 1);
  CHECK(samples_of(groups | ds::Filter{[](const auto&) { return true; }} | ds::SlidingWindow<1>{} |
                   first_feature()) == Ints{2, 2, 0});
}

TEST_CASE("where: it compares each column as what it holds") {
  const TemporaryFolder folder;
  write_parquet(folder / "a.parquet",
                {{"id", arrow::int64(), "[9007199254740992, 9007199254740993, 3, 4]"},
                 {"day", arrow::date32(), "[19783, 19784, 19785, 19786]"},  // From 2024-03-01
                 four("x", "[1, 2, 3, 4]"),
                 {"rate", arrow::float32(), "[0.1, 0.2, null, NaN]"},
                 {"city", arrow::utf8(), R"(["New York", "Oslo", null, "007"])"},
                 {"open", arrow::boolean(), "[true, false, true, null]"}});
  const auto where = [&](const std::string& filter) {
    return values_of(table_groups(folder.path(), {.features = {"x"}, .where = filter}));
  };
  CHECK(where("id = 9007199254740993") == Ints{2});
  CHECK(where("day >= 2024-03-02 and day < 2024-03-03T12:00") == Ints{2, 3});
  CHECK(where("rate = 0.1") == Ints{1});
  CHECK(where("rate != 0.1") == Ints{2});
  CHECK(where("city != 'New York'") == Ints{2, 4});
  CHECK(where("open = true AND X > 1.5") == Ints{3});
  CHECK_FAILS(where("day > 5"), "holds dates");
  CHECK_FAILS(where("x = Oslo"), "holds numbers");
  CHECK_FAILS(where("town = Oslo"), "there is no column \"town\"");
  CHECK_FAILS(where("x > 4"), "no row is left, as the filter removes 4");
}

TEST_CASE("where: folders that cannot match are never opened, and the table stays indexed") {
  const TemporaryFolder folder;
  write_rows(folder / "part=10/a.parquet", panel());
  std::filesystem::create_directory(folder / "part=9");
  std::ofstream{folder / "part=9/a.parquet"} << "not Parquet";

  const auto groups = table_groups(folder.path(), {.label = "y", .where = "part > 9 and day > 5"});
  CHECK(ds::summarize(groups).filtered_files == 1);
  CHECK(ds::summarize(groups).filtered_rows == 22);
  CHECK((groups | windows_of_four()).samples() == 2);
  CHECK(values_of(table_groups(folder.path(), {.features = {"part"}, .where = "part = 10"})) ==
        Ints(29, 10));
}
