// Skipping, origins, Pack's labels and a Mix that changes.
#include <map>
#include <set>
#include <stdexcept>

#include "contract.hpp"

namespace {

int decode_or_fail(int n) {
  if (n % 7 == 3) throw std::range_error{"truncated"};
  return n;
}

auto decodable(ds::Index most) { return ds::Map{decode_or_fail}.skip<std::range_error>(most); }
auto in_a_list() {
  return ds::Map{[](int n) { return Ints{n}; }};
}

struct Chat {
  Ints input_ids;
  Ints labels;
};

}  // namespace

TEST_CASE("Map::skip: the pipeline stays indexed, and the skips are counted and bounded") {
  Ints expected = count_to(20);
  std::erase_if(expected, [](int n) { return n % 7 == 3; });
  const auto good = count_to(20) | ds::Shuffle{0} | decodable(3);
  CHECK(check_indexed_contract(good | in_a_list()) == expected);

  auto epoch = (good | alone() | ds::Batch{4} | ds::WorkerShard<2>{}).epoch(0);
  CHECK(sorted(flat(drain(epoch))) == expected);
  CHECK(std::tuple{epoch.steps(), epoch.samples(), epoch.skipped()} == std::tuple{5, 17, 3});
  CHECK(drain((SinglePass::make(20) | alone() | decodable(3)).epoch(0)) == expected);

  CHECK_FAILS(drain((count_to(20) | decodable(2) | alone() | ds::Batch{4}).epoch(0)),
              "The latest: sample 17: truncated");
  const auto other = ds::Map{decode_or_fail}.skip<std::logic_error>();
  CHECK_THROWS_AS(drain((count_to(20) | other | alone() | ds::Batch{4}).epoch(0)),
                  std::range_error);
}

TEST_CASE("origins: they name the samples of any step") {
  const auto batches =
      ds::Mix{count_to(9), count_to(5)}.names({"nine", "five"}) | as_rank(1, 2) | ds::Batch{3};
  std::set<std::string> sources;
  for (int step = 0; const Ints& batch : drain(batches.epoch(4))) {
    Ints named;
    for (const auto& origins : batches.origins(4, step++)) {
      named.push_back(static_cast<int>(origins.at(0).index));
      sources.insert(origins[0].source);
    }
    CHECK(named == batch);
  }
  CHECK(sources == std::set<std::string>{"five", "nine"});
}

TEST_CASE("Pack: it carries labels, and by default refuses to split them") {
  const std::vector<Chat> chats{{{1, 2, 3}, {-100, -100, 3}}, {{4, 5}, {-100, 5}}};
  const ds::PackedRow row = samples_of(chats | ds::Pack{6}).at(0);
  CHECK(row.labels == std::vector<ds::Index>{-100, -100, 3, -100, 5, -100});
  CHECK(row.label_count() == 2);
  CHECK_FAILS(samples_of(chats | ds::Pack{2}), "sample 0 has 3 tokens");
  CHECK(samples_of(chats | ds::Pack{2}.too_long(ds::TooLong::drop)).at(0).tokens ==
        std::vector<ds::Index>{4, 5});

  const std::vector<std::map<std::string, Ints>> named{{{"input_ids", {1, 2}}, {"kind", {7, 8}}}};
  CHECK(samples_of(named | ds::Pack{3}).at(0).fields.at("kind").values ==
        std::vector<double>{7, 8, 0});
}

TEST_CASE("Mix: named sources go on from where they were after a change") {
  const auto batches = [](double weight) {
    const auto high =
        count_to(60) | ds::Map{[](int n) { return n + 60; }} | InBlocks{{0, 25, 40, 60}};
    return ds::Mix{count_to(60), high}.names({"low", "high"}).weights({1, weight}).samples(40) |
           alone() | ds::Batch{4};
  };
  const ds::Position saved = ds::Position::parse(batches(3).position_of(0, 5).to_string());
  Batches seen = drain(batches(3).epoch(0));
  seen.resize(5);
  auto rest = batches(1).resume(saved);
  seen = seen + drain(rest);
  seen = seen + drain(batches(1).resume(rest.position().next_epoch()));
  const Ints all = flat(seen);
  CHECK(std::set(all.begin(), all.end()).size() == 80);
  CHECK(std::ranges::count_if(all, [](int n) { return n >= 60; }) == 45);
}
