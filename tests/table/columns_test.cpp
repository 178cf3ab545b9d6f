#include <chrono>
#include <cmath>

#include "table/write_parquet.hpp"

namespace {

using Texts = std::vector<std::string>;

Column two_ids() { return {"id", arrow::int32(), "[1, 1]"}; }
Column two_days() { return {"day", arrow::int32(), "[1, 2]"}; }
Column two_values(const std::string& name) { return {name, arrow::float32(), "[5, 6]"}; }

auto every_row(const auto& groups) {
  return samples_of(groups | ds::SlidingWindow<1>{}.horizon(0));
}

Texts spell_rows(const auto& groups) {
  Texts texts;
  for (const ds::TableWindow& row : every_row(groups))
    texts.push_back(row.key().to_string() + "@" + row.time().to_string());
  return texts;
}

}  // namespace

TEST_CASE("table: features are matched by name and widened, and keep the first file's order") {
  const TemporaryFolder folder;
  write_parquet(folder / "a.parquet", {two_ids(),
                                       two_days(),
                                       {"u", arrow::uint32(), "[4000000000, 1]"},
                                       {"b", arrow::boolean(), "[true, false]"},
                                       {"note", arrow::utf8(), R"(["x", null])"}});
  write_parquet(folder / "b.parquet", {{"b", arrow::float64(), "[0.5, 1]"},
                                       {"u", arrow::int8(), "[-3, 1]"},
                                       {"day", arrow::int64(), "[3, 4]"},
                                       {"id", arrow::uint8(), "[1, 1]"}});
  const auto groups = table_groups(folder.path(), {.drop = {"note"}});
  CHECK(ds::summarize(groups).features == Texts{"u", "b"});
  const auto rows = samples_of(groups).at(0);
  CHECK(std::ranges::equal(rows[0].features, std::vector{4e9F, 1.0F}));
  CHECK(std::ranges::equal(rows[2].features, std::vector{-3.0F, 0.5F}));
  CHECK(std::isnan(rows[0].label));
  CHECK(samples_of(table_groups(folder.path(), {.features = {"b", "day"}})).at(0)[3].features[1] ==
        4);
}

TEST_CASE("table: keys keep their spelling") {
  const TemporaryFolder folder;
  const auto keys = [&](const Column& id) {
    write_parquet(folder / "a.parquet", {id, two_days(), two_values("x")});
    CHECK(ds::summarize(table_groups(folder.path(), {})).groups == 2);
    return spell_rows(table_groups(folder.path(), {.allow = {"spelling"}}));
  };
  CHECK(keys({"id", arrow::int64(), "[9007199254740992, 9007199254740993]"}) ==
        Texts{"9007199254740992@1", "9007199254740993@2"});
  CHECK(keys({"id", arrow::uint64(), "[18446744073709551615, 0]"}) ==
        Texts{"18446744073709551615@1", "0@2"});
  CHECK(keys({"id", arrow::utf8(), R"(["01", "1"])"}) == Texts{"01@1", "1@2"});
}

TEST_CASE("table: a composite key, which splits as the same tuple does in a range") {
  const TemporaryFolder folder;
  write_parquet(folder / "a.parquet",
                {{"shop", arrow::utf8(), R"(["a", "b", "a", "a"])"},
                 {"item", arrow::int32(), "[1, 1, 2, 1]"},
                 {"day", arrow::int32(), "[2, 1, 1, 1]"},
                 {"x", arrow::int32(), "[0, 0, 0, 0]"}},
                3);
  const auto groups = ds::parquet(folder.path()) | ds::GroupBy{"shop", "item"}.order_by("day");
  CHECK(spell_rows(groups) == Texts{"a/1@1", "a/1@2", "b/1@1", "a/2@1"});
  CHECK(samples_of(groups).at(0).key().stable_hash() == ds::detail::hash_key(std::tuple{"a", 1}));
}

TEST_CASE("table: times in different units are ordered together") {
  using arrow::TimeUnit;
  const TemporaryFolder folder;
  const auto write = [&](const std::string& name, const Column& day) {
    write_parquet(folder / name, {two_ids(), day, two_values("x")});
  };
  SUBCASE("dates and timestamps") {
    write("a.parquet", {"day", arrow::date32(), "[1, -1]"});
    write("b.parquet", {"day", arrow::timestamp(TimeUnit::MILLI), "[-1, 3600000]"});
    const auto groups = table_groups(folder.path(), {});
    CHECK(spell_rows(groups) == Texts{"1@1969-12-31T00:00:00", "1@1969-12-31T23:59:59.999",
                                      "1@1970-01-01T01:00:00", "1@1970-01-02T00:00:00"});
    const auto pairs = ds::SlidingWindow<2>{}.horizon(0);
    CHECK(samples_of(groups | pairs.max_gap(std::chrono::hours{23})).size() == 2);
    CHECK_FAILS(samples_of(groups | pairs.max_gap(5)), "give a duration");
  }
  SUBCASE("timestamps with a zone") {
    write("a.parquet", {"day", arrow::timestamp(TimeUnit::MILLI, "Asia/Tokyo"), "[0, 1000]"});
    CHECK(spell_rows(table_groups(folder.path(), {})).front() == "1@1970-01-01T00:00:00Z");
  }
  SUBCASE("integers and fractions") {
    write("a.parquet", {"day", arrow::int64(), "[1, -2]"});
    write("b.parquet", {"day", arrow::float64(), "[-2.5, 0.1]"});
    CHECK(spell_rows(table_groups(folder.path(), {})) == Texts{"1@-2.5", "1@-2", "1@0.1", "1@1"});
  }
  SUBCASE("a date that nanoseconds cannot hold") {
    write("a.parquet", {"day", arrow::date32(), "[1, 2932896]"});
    write("b.parquet", {"day", arrow::timestamp(TimeUnit::NANO), "[1, 2]"});
    CHECK_FAILS(ds::summarize(table_groups(folder.path(), {})), "out of range in row 1");
  }
  SUBCASE("numbers and dates") {
    write("a.parquet", two_days());
    write("b.parquet", {"day", arrow::date32(), "[1, 2]"});
    CHECK_FAILS(ds::summarize(table_groups(folder.path(), {})),
                "b.parquet: column \"day\" holds dates, unlike");
  }
}

TEST_CASE("table: with no key it is one series, and a list or a pattern names its files") {
  const TemporaryFolder folder;
  write_parquet(folder / "a.parquet", {two_days(), two_values("x")});
  write_parquet(folder / "b.parquet", {{"day", arrow::int32(), "[0, 3]"}, two_values("x")});
  write_parquet(folder / "c.parquet", {two_days(), two_values("x")});
  const std::vector<std::filesystem::path> list{folder / "b.parquet", folder / "a.parquet"};
  for (const auto& table :
       {ds::parquet(list), ds::parquet({list[0], list[1]}), ds::table(folder / "[ab].*")}) {
    CHECK(spell_rows(table | ds::GroupBy{}.order_by("day")) == Texts{"@0", "@1", "@2", "@3"});
    CHECK(samples_of(table | ds::GroupBy{}).at(0).key() == ds::Key{});
  }
  CHECK(samples_of(ds::parquet(list) | ds::GroupBy{Texts{"_file", "day"}}).at(3).key() ==
        ds::Key{"b.parquet", 3});
  CHECK_FAILS(ds::summarize(ds::parquet(Texts{}) | ds::GroupBy{}),
              "list of the table's files is empty");

  const ds::TableSummary all =
      ds::summarize(ds::parquet(folder.path()) | ds::GroupBy{}.order_by("day"));
  CHECK(all.repeated_rows == 2);
  CHECK(all.findings == Texts{"repeats"});
  CHECK_FAILS(samples_of(ds::parquet(folder.path()) | ds::GroupBy{}.order_by("day")),
              "rows repeat");
  CHECK(all.warnings.at(0).find("2 of 6 rows repeat the time of another, such as 1,") !=
        std::string::npos);
}

TEST_CASE("table: chrono's days and months follow the calendar, and its hours do not") {
  using namespace std::chrono;
  const TemporaryFolder folder;
  const auto gaps = [&](const std::string& json, auto span) {
    const auto type = arrow::timestamp(arrow::TimeUnit::MILLI, "Europe/Paris");
    write_parquet(folder / "a.parquet", {two_ids(), {"day", type, json}, two_values("x")});
    return ds::summarize(table_groups(folder.path(), {}) | ds::SlidingWindow<1>{}.max_gap(span))
        .gaps;
  };
  const std::string long_day = R"(["2023-10-28T22:00Z", "2023-10-29T23:00Z"])";
  CHECK(gaps(long_day, days{1}) == 0);
  CHECK(gaps(long_day, hours{24}) == 1);
  CHECK(gaps(R"(["2023-11-28T22:00Z", "2023-11-29T23:00Z"])", days{1}) == 1);
  CHECK(gaps(R"(["2023-09-30T22:00Z", "2023-10-31T23:00Z"])", months{1}) == 0);
  CHECK(gaps(R"(["2024-01-01T00:00Z", "2025-01-01T00:00Z"])", years{1}) == 0);
}

TEST_CASE("table: windows that straddle a split by time are counted, and on neither side") {
  const TemporaryFolder folder;
  write_rows(folder / "a.parquet", panel({60}));
  const auto windows = table_groups(folder.path()) | ds::SlidingWindow<24>{}.targets(6);
  const ds::SplitByTime split{ds::Time{40}};
  CHECK(ds::summarize(windows | split.train()).windows == 10);
  CHECK(ds::summarize(windows | split.valid()).windows == 16);
  CHECK(ds::summarize(windows | split.valid()).straddling == 5);
  CHECK(ds::summarize(windows).windows == 31);
}

TEST_CASE(
    "table: a null or NaN key, time or feature is an error that names its file, column and row") {
  const TemporaryFolder folder;
  for (const std::size_t place : {0U, 1U, 2U}) {
    for (const bool nan : {false, true}) {
      if (nan && place == 0) continue;
      std::vector columns{two_ids(), two_days(), two_values("x"), two_values("y")};
      columns[place].json = nan ? "[1, NaN]" : "[1, null]";
      if (nan) columns[place].type = arrow::float64();
      write_parquet(folder / "a.parquet", columns, 1);
      const std::string message =
          "a.parquet: column \"" + columns[place].name + "\" has a null in row 1";
      CHECK_FAILS(samples_of(table_groups(folder.path()) | ds::WorkerShard<2>{}), message.c_str());
    }
  }
}

TEST_CASE("table: columns that cannot serve are refused before any row is read") {
  const TemporaryFolder folder;
  write_parquet(folder / "a.parquet", {two_ids(),
                                       two_days(),
                                       two_values("y"),
                                       {"name", arrow::utf8(), R"(["a", "b"])"},
                                       {"list", arrow::list(arrow::int32()), "[[1], [2]]"}});
  const auto open = [&](const ds::TableOptions& options) {
    return ds::summarize(table_groups(folder.path(), options));
  };
  CHECK_FAILS(open({}), "column \"name\" holds text, and a feature must be a number");
  CHECK_FAILS(open({.drop = {"name"}}), "column \"list\" holds lists of integers");
  CHECK_FAILS(open({.label = "name", .features = {"y"}}), "a label must be a number");
  CHECK_FAILS(open({.label = "z"}),
              "there is no column \"z\"; the columns are id, day, y, name, list");
  CHECK_FAILS(open({.drop = {"nmae"}}), "there is no column \"nmae\"");
  CHECK_FAILS(open({.label = "y", .drop = {"name", "list"}}), "no column is left");
  CHECK_FAILS(open({.features = {"y"}, .drop = {"name"}}), "one or the other");
  const auto source = ds::parquet(folder.path(), {.features = {"day"}});
  CHECK_FAILS(ds::summarize(source | ds::GroupBy{"list"}),
              "a key must be a whole number, a text or a UUID");
  CHECK_FAILS(ds::summarize(source | ds::GroupBy{"id"}.order_by("name")),
              "\"a\" in row 0; that is not a time");

  write_parquet(folder / "b.parquet", {two_ids(), two_days()});
  CHECK_FAILS(open({.features = {"y"}}), "b.parquet: there is no column \"y\"");
}

TEST_CASE("table: paths that hold no table") {
  const TemporaryFolder folder;
  CHECK_FAILS(ds::summarize(table_groups(folder / "absent")), "absent: no such file or folder");
  CHECK_FAILS(ds::summarize(table_groups(folder.path())), "no data files");
  write_rows(folder / "a.parquet", {});
  CHECK_FAILS(ds::summarize(table_groups(folder.path())), "no rows");

  write_rows(folder / "a.parquet", panel());
  const auto groups = table_groups(folder.path());
  CHECK(ds::summarize(groups).rows == 29);
  std::filesystem::resize_file(folder / "a.parquet", 500);
  CHECK_FAILS(samples_of(groups), "a.parquet: the file has changed");
  CHECK_FAILS(ds::summarize(table_groups(folder.path())), "a.parquet: not a whole Parquet file");
}

TEST_CASE("measure: it copes with constant columns and large offsets, and follows a split") {
  const TemporaryFolder folder;
  write_parquet(folder / "a.parquet",
                {{"id", arrow::int32(), "[1, 1, 2, 2]"},
                 {"day", arrow::int32(), "[1, 2, 1, 9]"},
                 {"constant", arrow::float64(), "[518.67, 518.67, 518.67, 518.67]"},
                 {"far", arrow::int32(), "[16000001, 16000001, 16000005, 16000005]"},
                 {"y", arrow::int32(), "[1, 2, 3, 10]"}});
  const auto groups = table_groups(folder.path(), {.label = "y", .block_rows = 1});
  const ds::Normalization all = ds::measure(groups);
  CHECK(all.features.at(0) == ds::Moments{.mean = 518.67F, .deviation = 1});
  CHECK(all.features.at(1) == ds::Moments{.mean = 16'000'003, .deviation = 2});
  CHECK(all.label.mean == 4);
  CHECK(ds::measure(groups, ds::SplitByTime{9}.train()).label.mean == 2);
  CHECK_FAILS(ds::measure(groups, ds::SplitByKey{1}.train()), "no rows to measure");

  write_parquet(folder / "a.parquet",
                {two_ids(), two_days(), {"x", arrow::float64(), "[1, 1e300]"}});
  CHECK_FAILS(ds::measure(table_groups(folder.path(), {.allow = {"infinite"}})),
              "column \"x\" has a value that is infinite");
}
