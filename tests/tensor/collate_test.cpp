#include "torch_support.hpp"

// After LibTorch, for the sake of CHECK.
#include "table/write_parquet.hpp"

namespace {

struct Photo {
  std::string name;
  std::array<float, 2> pixels;
  bool flipped;
};

struct Photos {
  std::vector<std::string> names;
  torch::Tensor pixels;
  torch::Tensor flipped;
};

struct Squares : torch::data::Dataset<Squares> {
  torch::data::Example<> get(std::size_t i) override {
    return {torch::full({1}, static_cast<std::int64_t>(i)),
            torch::full({}, static_cast<std::int64_t>(i * i))};
  }
  [[nodiscard]] std::optional<std::size_t> size() const override { return 4; }
};

auto one_batch(const auto& source, int rank = 0, int world = 1) {
  return drain((source | as_rank(rank, world) | ds::Batch{100} | ds::ToTensor{}).epoch(0)).at(0);
}

}  // namespace

template <>
struct ds::Collate<Photo> {
  static Photos apply(std::span<const Photo> photos) {
    return {.names = collate(photos, &Photo::name),
            .pixels = collate(photos, &Photo::pixels),
            .flipped = collate(photos, &Photo::flipped)};
  }
};

TEST_CASE("collate: numbers and arrays keep their types") {
  CHECK(same(one_batch(Ints{1, 2}), torch::tensor({1, 2}, torch::kInt)));
  CHECK(same(one_batch(std::vector{0.1}), torch::tensor({0.1}, torch::kDouble)));
  CHECK(same(one_batch(std::vector{true, false}), torch::tensor({true, false})));
  CHECK(one_batch(std::vector{9007199254740993LL}).item<std::int64_t>() == 9007199254740993);
  using Grid = std::array<std::array<std::uint8_t, 3>, 2>;
  const auto grids = one_batch(std::vector{Grid{{{1, 2, 3}, {4, 5, 6}}}});
  CHECK(same(grids, torch::arange(1, 7, torch::kByte).view({1, 2, 3})));
}

TEST_CASE("collate: a batch can be made larger, as any tensor can") {
  CHECK(same(one_batch(Ints{1, 2}).resize_({500}).slice(0, 0, 2),
             torch::tensor({1, 2}, torch::kInt)));
}

TEST_CASE("collate: pairs, tuples and tensors") {
  const auto sample = [](int n) { return std::pair{torch::full({2}, n), std::tuple{n, 0.5F}}; };
  const auto [tensors, rest] = one_batch(count_to(2) | ds::Map{sample});
  CHECK(same(tensors, torch::tensor({{0, 0}, {1, 1}})));
  CHECK(same(std::get<0>(rest), torch::tensor({0, 1}, torch::kInt)));
  CHECK(same(std::get<1>(rest), torch::tensor({0.5F, 0.5F})));
}

TEST_CASE("collate: tensors that differ are refused, not broadcast or converted") {
  CHECK_FAILS(one_batch(std::vector{torch::ones({2}), torch::ones({3})}),
              "Float [2] and Float [3]");
  CHECK_FAILS(one_batch(std::vector{torch::ones({2}), torch::ones({2}, torch::kLong)}), "Long [2]");
  CHECK_FAILS(one_batch(std::vector{torch::Tensor{}}), "undefined");
}

TEST_CASE("collate: ragged samples are padded, with their lengths") {
  const ds::Padded vectors = one_batch(Batches{{1}, {}, {2, 3}});
  CHECK(same(vectors.values, torch::tensor({{1, 0}, {0, 0}, {2, 3}}, torch::kInt)));
  CHECK(same(vectors.lengths, torch::tensor({1, 0, 2})));

  const ds::Padded tensors =
      one_batch(std::vector{ds::Ragged{torch::ones({2, 3})}, ds::Ragged{torch::ones({1, 3})}});
  CHECK(same(tensors.values.sum(2), torch::tensor({{3.0F, 3.0F}, {3.0F, 0.0F}})));
  CHECK(same(tensors.lengths, torch::tensor({2, 1})));

  const ds::Padded groups = one_batch(count_to(5) | ds::GroupBy{[](int n) { return n % 2; }});
  CHECK(same(groups.values, torch::tensor({{0, 2, 4}, {1, 3, 0}}, torch::kInt)));
}

TEST_CASE("collate: a struct of the user's, also in an empty batch") {
  const std::vector<Photo> photos{{.name = "a", .pixels = {1, 2}, .flipped = true}};
  const Photos full = one_batch(photos, 0, 2);
  CHECK(full.names == std::vector<std::string>{"a"});
  CHECK(same(full.pixels, torch::tensor({{1.0F, 2.0F}})));
  CHECK(same(full.flipped, torch::tensor({true})));
  CHECK(one_batch(photos, 1, 2).pixels.sizes() == at::IntArrayRef{0, 2});
}

TEST_CASE("collate: the windows of a range") {
  const auto windows = count_to(5) | ds::SlidingWindow<2>{}.targets(2);
  CHECK(same(one_batch(windows).x, torch::tensor({{0, 1}, {1, 2}}, torch::kInt)));
  CHECK(same(one_batch(windows).y, torch::tensor({{2, 3}, {3, 4}}, torch::kInt)));
  CHECK(one_batch(windows, 2, 3).x.size(0) == 0);
}

TEST_CASE("collate: the windows of a table, plain and normalised") {
  const TemporaryFolder folder;
  write_rows(folder / "a.parquet", panel({5}));
  const auto windows = table_groups(folder.path()) | ds::SlidingWindow<2>{}.targets(2);
  const auto batch = one_batch(windows);
  CHECK(same(batch.x, torch::tensor({{101.0F, 102.0F}, {102.0F, 103.0F}}).unsqueeze(2)));
  CHECK(same(batch.y, torch::tensor({{-103.0F, -104.0F}, {-104.0F, -105.0F}})));
  CHECK(batch.windows.at(1).time() == 3);
  CHECK(one_batch(windows, 2, 3).x.size(0) == 0);

  const auto tensors = windows | alone() | ds::Batch{9} | ds::ToTensor{};
  ds::Normalization scale{.features = {{.mean = 102, .deviation = 0.5}}, .label = {}};
  const auto scaled = drain((tensors | ds::Normalize{scale}).epoch(0)).at(0);
  CHECK(same(scaled.x.flatten(), torch::tensor({-2.0F, 0.0F, 0.0F, 2.0F})));
  CHECK(same(scaled.y, batch.y));
  scale.features.emplace_back();
  CHECK_FAILS(drain((tensors | ds::Normalize{scale}).epoch(0)), "is for 2 features");
}

TEST_CASE("collate: recycling never changes a batch that is still held, even through a view") {
  constexpr int size = 20'000;  // Large enough to be recycled.
  const auto pipeline = std::views::iota(0, 30 * size) | alone() | ds::Batch{size} |
                        ds::WorkerShard<2>{} | ds::ToTensor{};
  std::vector<torch::Tensor> held;
  for (int step = 0; const auto& batch : pipeline.epoch(0)) {
    if (step++ % 7 == 0) held.push_back(batch.slice(0, 0, 1));
  }
  CHECK(same(torch::cat(held), torch::arange(0, 30 * size, 7 * size, torch::kInt)));
}

TEST_CASE("from_dataset: a LibTorch dataset is an indexed source") {
  Squares squares;
  static_assert(decltype(ds::from_dataset(squares))::indexed);
  const torch::data::Example<> batch = one_batch(ds::from_dataset(squares), 1, 2);
  CHECK(same(batch.data, torch::tensor({{1}, {3}})));
  CHECK(same(batch.target, torch::tensor({1, 9})));
}

TEST_CASE("load_samples: what is not such a list is refused by name") {
  const TemporaryFolder folder;
  std::ofstream{folder / "text.pt"} << "text";
  CHECK_FAILS(ds::load_samples(folder / "text.pt"), "text.pt: not a list of such samples");
  CHECK_FAILS(ds::load_samples(folder / "absent.pt"), "absent.pt: No such file");
}
