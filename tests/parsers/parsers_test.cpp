#include <chrono>

#include "parsers/mutations.hpp"

TEST_CASE("parsers: each keeps its properties on 5,000 seeded mutations of its examples") {
  for (const properties::Parser& parser : properties::all()) check_mutations(parser);
}

TEST_CASE("parsers: spans and sizes") {
  using namespace std::chrono_literals;
  CHECK(ds::TimeSpan::parse("1.5h") == 90min);
  CHECK(ds::TimeSpan::parse("2w") == std::chrono::days{14});
  CHECK(ds::TimeSpan::parse("0.1s") == 100ms);
  CHECK(ds::TimeSpan::parse("3") == 3);
  CHECK(ds::Bytes::parse("256M").count() == 256 << 20);
  CHECK(ds::Bytes::parse("1.5 KiB").count() == 1536);
  for (const char* text : {"", "-1", "1x", "h", "1e3", "1..2"}) {
    CHECK_FAILS(ds::TimeSpan::parse(text), "is not a span of time");
    CHECK_FAILS(ds::Bytes::parse(text), "is not an amount of memory");
  }
}

TEST_CASE("parsers: times in their usual spellings") {
  using namespace std::chrono;
  for (const char* text :
       {"2024-02-29", "2024/2/29", "29.02.2024", "2/29/2024", "29/2/2024", "Feb 29, 2024",
        "29 February 2024", "29-Feb-24", "2024-02-29 12:00 AM"}) {
    CHECK(ds::Time::parse(text) == 2024y / February / 29);
  }
  CHECK(ds::Time::parse("2024-03-01 01:30+02:00").to_string() == "2024-02-29T23:30:00Z");
  CHECK(ds::Time::parse("2024-03-01T00:00:00.000000001Z") > ds::Time::parse("2024-03-01"));
  CHECK(ds::Time::parse("9999-12-31T23:59:59.5").to_string() == "9999-12-31T23:59:59.500");
  CHECK(ds::Time::parse("9007199254740993") > ds::Time::parse("9007199254740992.0"));
  CHECK(ds::Time::parse("01/03/2024", ds::DateOrder::day_first) == 2024y / March / 1);
  CHECK_FAILS(ds::Time::parse("01/03/2024"), "ambiguous");
  for (const char* text : {"", "2023-02-29", "2024-03-01T", "2024-03-01T24:00", "nan", "1 "}) {
    CHECK_FAILS(ds::Time::parse(text), "is not a time");
  }
  CHECK_FAILS(ds::Time{8} < ds::Time::parse("2024-03-01"), "cannot be compared");
}

TEST_CASE("parsers: a filter that is not comparisons joined by and is refused") {
  using ds::detail::parse_where;
  CHECK(parse_where("a<1 AND `b c` = 'it''s'").at(1).value == "it's");
  CHECK_FAILS(parse_where("a = 1 or b = 2"), "needs \"and\" or the end at \"or b = 2\"");
  CHECK_FAILS(parse_where("a = 1 and"), "needs a column's name at its end");
  CHECK_FAILS(parse_where("a in (1, 2)"), "needs one of = !=");
  CHECK_FAILS(parse_where("a = 'x"), "a closing quote");
}
