#include "support.hpp"

namespace {

/// Chooses at run time whether to shuffle.
struct MaybeShuffle : ds::Stage {
  bool shuffles;

  explicit MaybeShuffle(bool wanted) : shuffles{wanted} {}

  template <ds::Indexed S>
  [[nodiscard]] ds::AnySequence<ds::Sample<S>> open(S upstream, const ds::Context& context) const {
    if (shuffles) return ds::AnySequence{ds::Shuffle{7}.open(std::move(upstream), context)};
    return ds::AnySequence{std::move(upstream)};
  }
};

}  // namespace

TEST_CASE("AnySequence: it has the samples and the ids of the sequence that it holds") {
  const ds::RandomMap noisy{1,
                            [](int n, ds::Random& random) { return (100 * random.below(99)) + n; }};
  const auto same = [&](const auto& erased, const auto& plain) {
    for (const int world : {1, 3}) {
      const auto steps = [&](const auto& samples) {
        return drain((samples | noisy | as_rank(0, world) | ds::Batch{4}).epoch(2));
      };
      CHECK(steps(erased) == steps(plain));
    }
    CHECK(drain((erased | ds::Replicated{}).epoch(2)) ==
          drain((plain | ds::Replicated{}).epoch(2)));
  };
  const auto all = ds::from(std::views::iota(0, 30));
  same(all | MaybeShuffle{true}, all | ds::Shuffle{7});
  same(all | MaybeShuffle{false}, all);
  same(all | MaybeShuffle{false} | ds::Shuffle{3}, all | ds::Shuffle{3});
}

TEST_CASE("erase_stages: pipelines with other stages get one type, and keep their identity") {
  const auto groups = ds::from(std::views::iota(0, 30)) | ds::GroupBy{[](int n) { return n % 10; }};
  const auto some = groups | ds::SplitByKey{0.5}.train();
  const std::vector either{ds::erase_stages(groups), ds::erase_stages(some)};
  CHECK(either[0].samples() == 10);
  CHECK(either[1].samples() == some.samples());
  const ds::Position position = (some | ds::Replicated{}).epoch(0).position();
  CHECK((either[1] | ds::Replicated{}).resume(position).total_samples() == some.samples());
  CHECK_FAILS((either[0] | ds::Replicated{}).resume(position), "of another pipeline");
}
