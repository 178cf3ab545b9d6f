// tests/python/test_materialize.py has several ranks, S3 and what can be wrong with a folder.
#include <atomic>
#include <map>

#include <ddpstream/table.hpp>

#include "contract.hpp"
#include "temporary_folder.hpp"

namespace {

struct Conversation {
  std::vector<int> input_ids;
  std::vector<int> labels;
};

}  // namespace

TEST_CASE("Materialize: the stages run once, and the result is indexed") {
  const TemporaryFolder folder;
  std::atomic<int> calls = 0;
  const auto stored = [&](int offset) {
    const auto encode = [&calls, offset](int n) {
      return ++calls, Ints(static_cast<std::size_t>(n % 3) + 1, n + offset);
    };
    return count_to(1000) | ds::Map{encode} |
           ds::Filter{[](const Ints& tokens) { return tokens[0] % 25 == 0; }} |
           ds::Materialize{folder / "tokens", {.cache = folder / "cache"}};
  };
  const auto first = stored(0);
  CHECK(drain((first | alone() | ds::Batch{8} | ds::WorkerShard<3>{}).epoch(0)).size() == 5);
  CHECK(check_indexed_contract(first | ds::Shuffle{0}.lanes(4)) == flat(samples_of(first)));
  CHECK((first | ds::Pack{80}).samples() == 4);
  CHECK(calls < 1000 + (3 * 200));
  CHECK_FAILS(stored(25).samples(), "has stored other samples here");
}

TEST_CASE("Materialize: samples come back as they went in") {
  const TemporaryFolder folder;
  const ds::ShardOptions options{.cache = folder / "cache"};
  using Sample =
      std::tuple<bool, std::uint64_t, float, std::string, std::map<std::string, Batches>>;
  const std::vector<Sample> samples{{true, ~0ULL, 0.1F, "\xff", {{"a", {{1}, {}}}}},
                                    {false, 0, -2, "", {{"a", {}}}}};
  CHECK(samples_of(samples | ds::Materialize{folder / "a", options}) == samples);

  const std::vector<Conversation> chats{{{1, 2}, {-100, 2}}};
  CHECK(samples_of(chats | ds::Materialize{folder / "b", options}.version("1") | ds::Pack{2})
            .at(0)
            .labels == std::vector<ds::Index>{-100, 2});
}
