#include <limits>
#include <string_view>

#include "support.hpp"

namespace {

auto values() {
  return ds::Map{[](const auto& group) {
    Ints all;
    for (const Row& row : group) all.push_back(row.value);
    return all;
  }};
}

std::vector<Row> scattered() { return {{7, 2, 0}, {3, 9, 1}, {7, 1, 2}, {3, 9, 3}, {7, 2, 4}}; }

}  // namespace

TEST_CASE("GroupBy: groups follow their first rows, and equal times keep their order") {
  CHECK(samples_of(scattered() | ds::GroupBy{&Row::id} | values()) == Batches{{0, 2, 4}, {1, 3}});
  CHECK(samples_of(scattered() | by_user() | values()) == Batches{{2, 0, 4}, {1, 3}});
  CHECK(samples_of(scattered() | by_user()).back().key() == 3);
}

TEST_CASE("GroupBy: a composite key") {
  const auto groups = scattered() | ds::GroupBy{&Row::id, &Row::day};
  CHECK(samples_of(groups | values()) == Batches{{0, 4}, {1, 3}, {2}});
  CHECK(samples_of(groups).front().key() == std::tuple{7, 2});
}

TEST_CASE("GroupBy: adjacent keys stream, even from an endless source") {
  const auto row = [](int n) { return Row{.id = n / 3, .day = -n, .value = n}; };
  const auto pipeline =
      std::views::iota(0) | ds::Map{row} | by_user().adjacent() | ds::Take{2} | values();
  CHECK(samples_of(pipeline) == Batches{{2, 1, 0}, {5, 4, 3}});
}

TEST_CASE("GroupBy: an adjacent key that comes back is an error, also when it views its row") {
  CHECK_FAILS(samples_of(scattered() | by_user().adjacent()),
              "the key of row 0 comes back in row 2");
  const std::string long_name(40, 'a');
  const auto name = [](const std::string& row) { return std::string_view{row}; };
  const std::vector<std::string> rows{long_name, "b", "c", long_name};
  const auto size = ds::Map{[](const auto& group) { return group.size(); }};
  CHECK_FAILS(samples_of(rows | ds::GroupBy{name}.adjacent() | size), "comes back in row 3");
}

TEST_CASE("GroupBy: NaN is neither a key nor a time") {
  const std::vector numbers{1.0, std::numeric_limits<double>::quiet_NaN()};
  const auto itself = [](double n) { return n; };
  CHECK_FAILS(samples_of(numbers | ds::GroupBy{itself}), "key is NaN");
  CHECK_FAILS(samples_of(numbers | ds::GroupBy{[](double) { return 0; }}.order_by(itself)),
              "time is NaN");
}

TEST_CASE("GroupBy: it reads once for all epochs, unless what is ahead of it varies") {
  int reads = 0;
  const auto count = [&reads](const Row& row) { return ++reads, row; };
  const auto fixed = panel() | ds::Map{count} | by_user() | values();
  CHECK(samples_of(fixed, 0) == samples_of(fixed, 1));
  CHECK(reads == 29);

  const auto jitter = [](Row row, ds::Random& random) {
    row.value = static_cast<int>(random.below(1000));
    return row;
  };
  const auto varying = panel() | ds::RandomMap{0, jitter} | by_user() | values();
  CHECK(samples_of(varying, 0) != samples_of(varying, 1));
}

TEST_CASE("GroupBy: arrays and C strings are ordered by what they hold") {
  // NOLINTBEGIN(*-avoid-c-arrays)
  struct Record {
    int value;
    char date[11];
    char code[2];  // It has no room for a null.
    char next = 'x';
    int parts[2];
    const char* text;
  };
  // NOLINTEND(*-avoid-c-arrays)
  const char* const texts = "c\0a\0b";
  const std::vector<Record> records{{3, "2024-03-01", {'z', 'b'}, 'x', {2, 0}, texts},
                                    {1, "2024-01-01", {'a', 'a'}, 'x', {1, 5}, texts + 2},
                                    {2, "2024-02-01", {'z', 'a'}, 'x', {1, 7}, texts + 4}};
  const ds::GroupBy all{[](const Record& /*record*/) { return 0; }};
  const auto order = [&](auto time) {
    Ints values;
    const auto groups = samples_of(records | all.order_by(time));
    for (const Record& record : groups.at(0)) values.push_back(record.value);
    return values;
  };
  CHECK(order(&Record::date) == Ints{1, 2, 3});
  CHECK(order(&Record::code) == Ints{1, 2, 3});
  CHECK(order(&Record::parts) == Ints{1, 2, 3});
  CHECK(order(&Record::text) == Ints{1, 2, 3});
  CHECK(order([](const Record& record) { return std::pair{0, record.text}; }) == Ints{1, 2, 3});
  CHECK(samples_of(records | ds::GroupBy{&Record::code}).at(0).key() == "zb");

  // Text that fills its array ends there.
  const auto as_text = [](const Record& record) { return std::string{std::data(record.code), 2}; };
  for (const int seed : count_to(8)) {
    const auto held_out = [&](auto key) {
      return samples_of(records | ds::SplitByKey{0.5, key}.seed(seed).valid() |
                        ds::Map{&Record::value});
    };
    const auto dealt = [&](auto key) {
      return drain(
          (records | ds::RankShard{ds::Shard{seed, 8}, ds::ByKey{key}} | ds::Map{&Record::value})
              .epoch(0));
    };
    CHECK(held_out(&Record::code) == held_out(as_text));
    CHECK(dealt(&Record::code) == dealt(as_text));
  }
  const auto by_code = records | all.order_by(&Record::code) | ds::SlidingWindow<1>{};
  CHECK(samples_of(by_code | ds::SplitByTime{"za\x01"}.train() | first_value()) == Ints{1});

  const ds::SplitByTime split{"2024-02-01", &Record::date};
  CHECK(samples_of(records | split.valid() | ds::Map{&Record::value}) == Ints{3, 2});
  const auto windows = records | all.order_by(&Record::date) | ds::SlidingWindow<1>{};
  CHECK(samples_of(windows | ds::SplitByTime{"2024-02-15"}.valid() | first_value()) == Ints{2});
}
