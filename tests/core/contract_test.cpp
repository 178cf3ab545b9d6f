// What every stage owes every kind of source: the right samples, each once over all ranks, and the
// same rest from any position.
#include "contract.hpp"

#include <list>

namespace {

constexpr int size = 11;

struct List {
  static auto make(int count) {
    const Ints numbers = count_to(count);
    return std::list(numbers.begin(), numbers.end());
  }
};

/// `build(source, shard)` makes a pipeline of batches of ints from the numbers below `size`.
template <class Source, class Build>
void check_contract(const Ints& expected, const Build& build) {
  const auto pipeline = [&](int count, int rank, int world) {
    return build(ds::from(Source::make(count)), ds::Shard{rank, world});
  };
  CHECK(drain(pipeline(0, 0, 1).epoch(0)).empty());

  for (const int world : {1, 3}) {
    Ints all;
    for (int rank = 0; rank < world; ++rank) {
      auto epoch = pipeline(size, rank, world).epoch(1);
      std::vector positions{epoch.position()};
      Batches rest;
      for (const Ints& batch : epoch) {
        rest.push_back(batch);
        positions.push_back(epoch.position());
      }
      CHECK(epoch.samples() == std::ssize(flat(rest)));
      all = all + flat(rest);
      for (const ds::Position& position : positions) {
        const auto stored = ds::Position::parse(position.to_string());
        CHECK(drain(pipeline(size, rank, world).resume(stored)) == rest);
        if (!rest.empty()) rest.erase(rest.begin());
      }
    }
    CHECK(sorted(all) == expected);
  }
}

/// For stages that stand ahead of the shard.
template <class Source, class... Stages>
void check_stages(const Ints& expected, const Stages&... stages) {
  check_contract<Source>(expected, [&](const auto& source, ds::Shard shard) {
    return (source | ... | stages) | ds::RankShard{shard} | ds::Batch{2};
  });
}

int twice(int n) { return 2 * n; }
int third(int n) { return n / 3; }
int parity(int n) { return n % 2; }
bool is_odd(int n) { return n % 2 == 1; }
auto repeat(int n) { return Ints(static_cast<std::size_t>(n % 3), n); }
int roll(int n, ds::Random& random) { return n + (100 * static_cast<int>(random.below(1000))); }

const auto sum = [](const auto& rows) { return std::accumulate(rows.begin(), rows.end(), 0); };

/// Their tokens count on from `first`, and some are longer than a row of 6.
auto documents(int first) {
  Batches all;
  for (const int count : {3, 1, 14, 2, 6, 5, 1, 4, 7, 2, 3}) {
    all.emplace_back(count);
    std::ranges::iota(all.back(), std::exchange(first, first + count));
  }
  return std::move(all) | InBlocks{{0, 3, 8, size}};
}

Ints tokens_of(const ds::PackedRow& row) {
  Ints tokens;
  for (const ds::Index token : row.tokens) {
    if (token != 0) tokens.push_back(static_cast<int>(token));
  }
  return tokens;
}

}  // namespace

TEST_CASE_TEMPLATE("contract: stages on samples", Source, Vector, SinglePass) {
  const Ints all = count_to(size);
  check_stages<Source>(all);
  check_stages<Source>({0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20}, ds::Map{twice});
  const Ints rolled = sorted(samples_of(all | ds::RandomMap{1, roll}, 1));
  REQUIRE(rolled != sorted(samples_of(all | ds::RandomMap{1, roll}, 0)));
  check_stages<Source>(rolled, ds::RandomMap{1, roll});
  check_stages<Source>({1, 3, 5, 7, 9}, ds::Filter{is_odd});
  check_stages<Source>({1, 2, 2, 4, 5, 5, 7, 8, 8, 10}, ds::FlatMap{repeat});
  check_stages<Source>({0, 1, 2, 3}, ds::Take{4});
  check_stages<Source>(all, ds::ShuffleBuffer{1, 4});
  check_stages<Source>({7, 8, 9, 10}, ds::SplitByTime{14, twice}.valid());
  check_stages<Source>(all, ds::SplitByKey{0.0, third}.train());
}

TEST_CASE_TEMPLATE("contract: groups and windows", Source, Vector, SinglePass) {
  // GroupBy makes any source indexed, so Shuffle can follow.
  check_stages<Source>({25, 30}, ds::GroupBy{parity}, ds::Shuffle{1}, ds::Map{sum});
  check_stages<Source>({3, 12, 19, 21}, ds::GroupBy{third}.adjacent(), ds::Map{sum});
  check_stages<Source>({1, 7, 13, 19}, ds::SlidingWindow<2>{}.stride(3).horizon(0), ds::Map{sum});
  check_stages<Source>({12, 16, 20}, ds::GroupBy{parity}, ds::SlidingWindow<4>{}, ds::Map{sum});
}

TEST_CASE_TEMPLATE("contract: shards and batches", Source, Vector, List, SinglePass) {
  const Ints all = count_to(size);
  check_contract<Source>(all, [](const auto& source, ds::Shard shard) {
    return source | ds::RankShard{shard, ds::ByKey{third}} | ds::Batch::global(4);
  });
  check_contract<Source>({1, 2, 2, 4, 5, 5, 7, 8, 8, 10}, [](const auto& source, ds::Shard shard) {
    return source | ds::RankShard{shard} | ds::WorkerShard<2>{} | ds::FlatMap{repeat} |
           ds::Batch{2};
  });
  check_contract<Source>(all, [](const auto& source, ds::Shard shard) {
    return source | ds::RankShard{shard} | ds::Batch{2} | ds::WorkerShard<3>{} | ds::Take{6};
  });
}

TEST_CASE("contract: stages that need an indexed source") {
  check_stages<Vector>(count_to(size), ds::Shuffle{1});
  check_contract<Vector>(count_to(size), [](const auto& source, ds::Shard shard) {
    return source | ds::RankShard{shard, ds::Contiguous{}} | ds::Batch{2};
  });
}

TEST_CASE("contract: Mix, Pack and Bucket, alone and composed") {
  Ints both = count_to(97);
  both.erase(both.begin());
  const Ints first{both.begin(), both.begin() + 48};
  const auto shuffle = ds::Shuffle{1}.lanes(2);
  const auto mix = ds::Mix{documents(1), documents(49)}.lanes(2);
  CHECK(check_indexed_contract(mix) == both);
  CHECK(check_indexed_contract(documents(1) | shuffle | ds::Bucket{}.pool(4)) == first);
  CHECK(check_indexed_contract(mix | ds::Bucket{}.pool(4)) == both);

  for (const ds::Pack& pack : {ds::Pack{6}, ds::Pack{6}.cut()}) {
    const auto rows = [&](int from) { return documents(from) | pack | ds::Map{tokens_of}; };
    CHECK(check_indexed_contract(rows(1) | shuffle) == first);
    CHECK(check_indexed_contract(mix | pack | ds::Map{tokens_of}) == both);
    // Two passes over one source, and one over the other.
    const auto sizes = std::pair{rows(1).samples(), rows(49).samples()};
    const auto weighted = ds::Mix{rows(1), rows(49)}.lanes(2).weights({2, 1}).samples(
        (2 * sizes.first) + sizes.second);
    CHECK(check_indexed_contract(weighted) == sorted(both + first));
  }
}

TEST_CASE("contract: move-only elements pass through every stream stage") {
  using Box = std::unique_ptr<int>;
  std::vector<Box> boxes;
  for (const int n : count_to(size)) boxes.push_back(std::make_unique<int>(n));
  const auto wrap = [](Box box) {
    std::vector<Box> one;
    one.push_back(std::move(box));
    return one;
  };
  const auto source = OneShot{std::move(boxes)} | ds::Take{10} |
                      ds::Filter{[](const Box& box) { return *box != 4; }};

  SUBCASE("samples") {
    const auto pipeline = source | alone() | ds::WorkerShard<2>{} | ds::FlatMap{wrap} |
                          ds::ShuffleBuffer{0, 3} | ds::Map{[](Box box) { return box; }} |
                          ds::Batch{4};
    Ints seen;
    for (const auto& batch : pipeline.epoch(0)) {
      for (const Box& box : batch) seen.push_back(*box);
    }
    CHECK(sorted(seen) == Ints{0, 1, 2, 3, 5, 6, 7, 8, 9});
  }
  const auto ends =
      ds::Map{[](const auto& window) { return (10 * *window.front()) + *window.target(); }};
  SUBCASE("windows of one series") {
    CHECK(samples_of(source | ds::SlidingWindow<2>{}.stride(2) | ends) == Ints{2, 25, 57, 79});
  }
  SUBCASE("windows of groups") {
    const auto groups = source | ds::GroupBy{[](const Box& box) { return *box % 2; }};
    CHECK(samples_of(groups | ds::SlidingWindow<3>{} | ends) == Ints{8, 17, 39});
  }
}
