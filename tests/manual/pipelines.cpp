// The C++ examples of docs/reference/pipelines.md and stages.md, in that order. The pages show what
// they print, which toolchain/test_manual.py checks.
// clang-format off
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include <ddpstream/ddpstream.hpp>
namespace ds = ddpstream;

std::string text_of(std::integral auto number) { return std::to_string(number); }

std::string text_of(std::ranges::range auto&& range) {
  std::string text;
  for (const auto& element : range) text += (text.empty() ? "" : ", ") + text_of(element);
  return "[" + text + "]";
}

void print(std::ranges::range auto&& range) { std::cout << text_of(range) << '\n'; }
void show(const auto& pipeline) { print(pipeline.epoch(0)); }
void end_example() { std::cout << '\n'; }

auto numbers(int n) { return std::views::iota(0, n); }

template <ds::Indexed Upstream>
struct Doubled : ds::PassThrough<Doubled<Upstream>, Upstream> {
  explicit Doubled(Upstream samples) : Doubled::PassThrough{std::move(samples)} {
    for (const ds::Index edge : this->upstream().edges()) bounds.push_back(2 * edge);
  }

  std::span<const ds::Index> edges() const { return bounds; }
  ds::Index source(ds::Index i) const { return i / 2; }
  ds::SampleId id(ds::Index i) const { return ds::derive_id(this->upstream().id(i / 2), i % 2); }

  std::vector<ds::Index> bounds;
};

struct Twice : ds::Stage {
  template <ds::Indexed Upstream>
  auto open(Upstream upstream, const ds::Context&) const { return Doubled{std::move(upstream)}; }
};

int main() {
  const ds::RankShard alone{ds::Shard{0, 1}};

  const auto pipeline = std::views::iota(0, 10)            // The source: 0 to 9
                      | ds::Shuffle{42}                    // A new order in each epoch
                      | ds::RankShard{ds::Shard{0, 2}}     // The part for rank 0 of 2
                      | ds::Batch{2};                      // Vectors of two samples
  for (const std::vector<int>& batch : pipeline.epoch(0)) print(batch);
  end_example();

  auto epoch = (numbers(10) | alone | ds::Batch{4}).epoch(0);
  print(*epoch.begin());
  const std::string saved = epoch.position().to_string();

  const auto later = numbers(10) | ds::RankShard{ds::Shard{0, 2}} | ds::Batch{2};
  print(later.resume(ds::Position::parse(saved)));
  end_example();

  show(numbers(3) | Twice{} | alone);
  end_example();

  show(numbers(4) | ds::Map{[](int n) { return n * n; }} | alone);
  end_example();

  const ds::RandomMap noise{7, [](int n, ds::Random& random) { return (100 * n) + random.below(100); }};
  show(numbers(4) | noise | alone);
  show(numbers(4) | noise | ds::RankShard{ds::Shard{1, 2}});
  end_example();

  show(numbers(10) | ds::Filter{[](int n) { return n % 3 == 0; }} | alone);
  end_example();

  show(numbers(4) | ds::FlatMap{[](int n) { return std::vector<int>(std::size_t(n), n); }} | alone);
  end_example();

  show(numbers(100) | ds::Take{6} | ds::RankShard{ds::Shard{0, 2}});
  show(numbers(100) | ds::RankShard{ds::Shard{0, 2}} | ds::Batch{2} | ds::Take{3});
  end_example();

  const auto shuffled = numbers(8) | ds::Shuffle{42} | alone;
  show(shuffled);
  print(shuffled.epoch(1));
  end_example();

  show(numbers(10) | ds::ShuffleBuffer{42, 3} | alone);
  end_example();

  struct Row { int user, day, value; };
  const std::vector<Row> rows{{1, 2, 12}, {2, 1, 21}, {1, 1, 11}, {1, 4, 14},
                              {2, 2, 22}, {1, 3, 13}, {2, 3, 23}, {1, 5, 15}};
  const ds::Map values{[](const auto& group) {
    std::vector<int> all;
    for (const Row& row : group) all.push_back(row.value);
    return all;
  }};

  const auto users = rows | ds::GroupBy{&Row::user}.order_by(&Row::day);
  show(users | values | alone);
  end_example();

  const auto windows = users | ds::SlidingWindow<2>{};
  show(windows | values | alone);
  show(windows | ds::Map{[](const auto& window) { return window.target().value; }} | alone);
  end_example();

  const auto by_user = ds::SplitByKey{0.5}.seed(3);
  show(windows | by_user.train() | values | alone);
  show(windows | by_user.valid() | values | alone);
  end_example();

  show(windows | ds::SplitByTime{5}.train() | values | alone);
  show(windows | ds::SplitByTime{5}.valid() | values | alone);
  end_example();

  const std::vector<std::vector<int>> documents{{5, 6, 7}, {8, 9}, {4}, {1, 2}};
  const ds::Map tokens{[](const ds::PackedRow& row) { return row.tokens; }};
  show(documents | ds::Pack{4} | tokens | alone);
  end_example();

  show(documents | ds::Bucket{} | alone | ds::Batch{2});
  end_example();

  const ds::Shard second{1, 3};  // In place of the launcher's rank and world size
  show(numbers(9) | ds::RankShard{second});
  show(numbers(9) | ds::RankShard{second, ds::Contiguous{}});
  show(numbers(9) | ds::RankShard{second, ds::ByKey{[](int n) { return n / 2; }}});
  end_example();

  show(numbers(9) | alone | ds::Batch{4});
  show(numbers(9) | alone | ds::Batch{4}.drop_last());
  end_example();

  const ds::FlatMap load{[](int file) { return std::vector{10 * file, (10 * file) + 1}; }};
  show(numbers(3) | alone | ds::WorkerShard<2>{} | load);
  end_example();
}
