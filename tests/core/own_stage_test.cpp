// What the library promises to stages that users write.
#include <atomic>
#include <list>
#include <set>

#include "support.hpp"

namespace {

/// A stage that wraps its upstream in a `Sequence`.
template <template <class> class Sequence>
struct Own : ds::Stage {
  template <class Upstream>
    requires requires { typename Sequence<Upstream>; }
  auto open(Upstream upstream, const ds::Context& /*context*/) const {
    return Sequence<Upstream>{std::move(upstream)};
  }
};

template <class Upstream>
  requires ds::Stream<Upstream>
struct UntilTen {
  Upstream upstream;

  std::optional<int> next() {
    const auto sample = upstream.next();
    return sample == 10 ? std::nullopt : sample;
  }
  [[nodiscard]] ds::SampleId id() const { return upstream.id(); }
};

/// Its readers write to it as they go.
template <class Upstream>
struct CountsReaders : ds::PassThrough<CountsReaders<Upstream>, Upstream> {
  using CountsReaders::PassThrough::PassThrough;

  [[nodiscard]] auto reader() const {
    const std::shared_ptr<void> notice{nullptr, [this](void* /*none*/) { ++*ended; }};
    return [notice, read = this->upstream().reader()](ds::Index i) { return -read(i); };
  }

  std::unique_ptr<std::atomic<int>> ended = std::make_unique<std::atomic<int>>();
};

/// Its readers lend a text from the one buffer that they have.
template <class Upstream>
struct LendsText : ds::PassThrough<LendsText<Upstream>, Upstream> {
  using LendsText::PassThrough::PassThrough;

  [[nodiscard]] auto reader() const {
    return [text = std::string{}](ds::Index i) mutable -> const std::string& {
      return text = std::string(30, static_cast<char>('a' + i));
    };
  }
};

/// Its readers keep all that they load, and that cannot be copied.
template <class Upstream>
struct LendsBoxes : ds::PassThrough<LendsBoxes<Upstream>, Upstream> {
  using LendsBoxes::PassThrough::PassThrough;
  using Box = std::unique_ptr<ds::Index>;

  [[nodiscard]] auto reader() const {
    return [kept = std::make_shared<std::list<Box>>()](ds::Index i) -> const Box& {
      return kept->emplace_back(std::make_unique<ds::Index>(i));
    };
  }
};

template <class Upstream>
struct Backwards : ds::PassThrough<Backwards<Upstream>, Upstream> {
  using Backwards::PassThrough::PassThrough;

  [[nodiscard]] ds::Index source(ds::Index i) const { return this->edges().back() - 1 - i; }
  [[nodiscard]] int transform(int sample, ds::Index i) const {
    return (10 * sample) + static_cast<int>(i);
  }
};

template <class Upstream>
struct Doubled : ds::PassThrough<Doubled<Upstream>, Upstream> {
  using Doubled::PassThrough::PassThrough;

  [[nodiscard]] std::span<const ds::Index> edges() const { return bounds; }
  [[nodiscard]] ds::Index source(ds::Index i) const { return i / 2; }
  [[nodiscard]] ds::SampleId id(ds::Index i) const {
    return ds::derive_id(this->upstream().id(i / 2), i % 2);
  }

  std::array<ds::Index, 2> bounds{0, 2 * this->upstream().edges().back()};
};

}  // namespace

TEST_CASE("own stage: a worker whose stream ends early holds up no other") {
  const auto until_ten = [](auto source) {
    return drain((std::move(source) | alone() | ds::WorkerShard<2>{} | Own<UntilTen>{}).epoch(0));
  };
  const Ints numbers = count_to(1000);
  Ints expected = numbers;
  std::erase_if(expected, [](int n) { return n >= 10 && n % 2 == 0; });
  CHECK(until_ten(std::list(numbers.begin(), numbers.end())) == expected);
  CHECK(until_ten(numbers) == expected);

  // With every worker gone, an endless source is left.
  CHECK(until_ten(std::views::iota(0) | ds::Map{[](int n) { return std::min(n, 10); }}) ==
        count_to(10));
}

TEST_CASE("own stage: a sequence outlives the readers of all workers") {
  const auto pipeline = count_to(6) | Own<CountsReaders>{} | alone() | ds::WorkerShard<2>{} |
                        ds::Filter{[](int n) { return n != -3; }};
  CHECK(drain(pipeline.epoch(0)) == Ints{0, -1, -2, -4, -5});
}

TEST_CASE("own stage: windows keep the rows that a reader has lent them") {
  std::string seen;
  for (const auto& window : samples_of(count_to(4) | Own<LendsText>{} | ds::SlidingWindow<2>{})) {
    const std::string& first = window.front();
    const std::string& second = window.back();
    seen += {first.back(), second.back(), window.target().back(), ' '};
  }
  CHECK(seen == "abc bcd ");

  const auto boxes = samples_of(count_to(4) | Own<LendsBoxes>{} | ds::SlidingWindow<2>{});
  CHECK(*boxes.back().front() == 1);
  CHECK(*boxes.back().target() == 3);
}

TEST_CASE("own stage: the windows of a vector still show its own elements") {
  const Ints numbers = count_to(5);
  const auto windows = samples_of(numbers | ds::Take{4} | Own<Doubled>{} | ds::SlidingWindow<2>{});
  CHECK(&windows.back().target() == &numbers[3]);
}

TEST_CASE("own stage: PassThrough applies what is overridden, one by one and in batches") {
  const auto check = [](const auto& pipeline, const Ints& expected) {
    CHECK(samples_of(pipeline) == expected);
    CHECK(flat(drain((pipeline | alone() | ds::Batch{3}).epoch(0))) == expected);
  };
  check(count_to(4) | Own<Backwards>{}, {30, 21, 12, 3});
  check(count_to(4) | Own<CountsReaders>{}, {0, -1, -2, -3});
  check(count_to(2) | Own<Doubled>{} | Own<Backwards>{}, {10, 11, 2, 3});
}

TEST_CASE("own stage: samples with derived ids draw apart") {
  const ds::RandomMap draw{1, [](int /*n*/, ds::Random& random) { return random(); }};
  const auto draws = samples_of(count_to(50) | Own<Doubled>{} | draw);
  CHECK(std::set(draws.begin(), draws.end()).size() == 100);
}

TEST_CASE("own stage: a node with two parents is described by both") {
  const auto one = count_to(3) | ds::Shuffle{1};
  const auto other = count_to(4) | ds::Take{2};
  struct Both {
    decltype(&one) first;
    decltype(&other) second;

    [[nodiscard]] auto parents() const { return std::tie(first->node(), second->node()); }
    static ds::detail::Description describe() { return {.stages = {"Both"}}; }
  };
  const auto both = ds::detail::description_of(Both{&one, &other});
  CHECK(both.stages_text() == "(Shuffle seed 1) | (Take 2) | Both");
  CHECK(both.data_text() == ds::detail::description_of(one.node()).data_text() + " and " +
                                ds::detail::description_of(other.node()).data_text());
  CHECK(both.data.at(0) != both.data.at(1));
}
