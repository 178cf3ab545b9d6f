// The C++ blocks of the README and the manual that are not cut from an example. Building this is
// the test, and toolchain/test_manual.py checks that the pages have nothing else.
// clang-format off
#include <cassert>
#include <iostream>

#include <torch/torch.h>

#include <ddpstream/ddpstream.hpp>
namespace ds = ddpstream;

struct Photo {
  torch::Tensor pixels;
  int label;
};

struct Photos {
  torch::Tensor pixels, labels;
  auto tensors() { return std::tie(pixels, labels); }
};

template <>
struct ds::Collate<Photo> {
  static Photos apply(std::span<const Photo> photos) {
    return {ds::collate(photos, &Photo::pixels), ds::collate(photos, &Photo::label)};
  }
};

void use(const auto&... /*things*/) {}

void readme() {
  auto train = ds::parquet("s3://bucket/churn", {.label = "cqr", .drop = {"id", "userid"}})
             | ds::GroupBy{"idd"}.order_by("date_trans")
             | ds::SlidingWindow<14>{}
             | ds::Shuffle{42}
             | ds::RankShard<>{}
             | ds::Batch{512}
             | ds::WorkerShard<>{2}
             | ds::ToTensor{};
  for (const auto& batch : train.epoch(0)) use(batch.x, batch.y);
}

void guarantees(const std::vector<int>& samples) {
  const auto pipeline = samples | ds::RankShard<>{};
  const ds::Rehearsal result = ds::rehearse(pipeline, 8);
  std::cout << result.to_string();
  assert(result.exactly_once());
}

void tables() {
  auto groups = ds::parquet("s3://bucket/churn", {.label = "cqr",
                                                  .drop = {"id"},
                                                  .where = "date_trans >= 2024-03-01",
                                                  .nulls = ds::Nulls::ffill,
                                                  .memory = "2G"})
              | ds::GroupBy{"idd"}.order_by("date_trans");

  const ds::SplitByKey split{0.2};
  const ds::Normalization scale = ds::measure(groups, split.train());
  auto valid = groups | ds::SlidingWindow<14>{} | split.valid() | ds::RankShard<>{} | ds::Batch{512}
             | ds::ToTensor{} | ds::Normalize{scale};
}

void roles(torch::Tensor (*model)(const ds::ColumnBatch<ds::ColumnBlock>&), ds::Trainer& trainer) {
  const ds::Columns columns{.categorical = {"offer", "city"},
                            .future_features = {"price", "offer"},
                            .static_features = {"area", "city"},
                            .labels = {"sales"},
                            .every = "1mo"};
  const auto shops = ds::csv("sales.csv", {.features = {"sales", "stock"}}, columns)
                   | ds::GroupBy{"shop"}.order_by("month");
  const auto train = shops | ds::SlidingWindow<6>{}.targets(2).min_length(1)
                   | ds::SplitByKey{0.2}.train() | ds::Scale::by_key()
                   | ds::Shuffle{0} | ds::RankShard<>{} | ds::Batch{64} | ds::ToTensor{};
  const ds::Index cities = ds::columns_of(train).vocabulary.size("city");

  const auto step = [&](const ds::ColumnBatch<ds::ColumnBlock>& batch) {
    const torch::Tensor output = model(batch);
    return ds::Output::weighted((output - batch.y).square(), batch.y_weight(),
                                batch.unscale(output), batch.unscale(batch.y));
  };
  use(cities, trainer.fit(train, step));

  const auto reviews = ds::parquet("reviews", {.label = "stars"}, {.categorical = {"country"}})
                     | ds::SplitByKey{0.1}.train() | ds::Shuffle{0} | ds::RankShard<>{}
                     | ds::Batch{256} | ds::ToTensor{};
  for (const auto& batch : reviews.epoch(0)) use(batch.x, batch.text.at("body"), batch.lists.at("tokens"));
}

void clusters() {
  auto groups = ds::parquet("s3://bucket/churn", {.label = "cqr", .prepared = "s3://bucket/prepared"})
              | ds::GroupBy{"idd"}.order_by("date_trans");
}

void cut(const ds::World& world) {
  const auto groups = ds::parquet("churn") | ds::GroupBy{"idd"};
  const auto windows = groups | ds::SlidingWindow<14>{};
  auto train = windows | ds::Shuffle{0} | ds::RankShard<>{} | ds::Batch{512} | ds::WorkerShard<2>{}
             | ds::CutOnDevice{world.device(), {.memory = 512 << 20, .normalization = ds::measure(groups)}};
}

void text(torch::Tensor (*model)(const ds::PackedBatch&), ds::Trainer& trainer) {
  const auto web = ds::tokens("web") | ds::Pack{2048};
  const auto code = ds::tokens("code/*.bin", {.eos = 50256}) | ds::Pack{2048};
  const auto train = ds::Mix{web, code}.weights({0.7, 0.3}).samples(1'000'000)
                   | ds::RankShard<>{} | ds::Batch{8} | ds::ToTensor{};
  trainer.fit(train, [&](const ds::PackedBatch& batch) {
    const auto losses = torch::cross_entropy_loss(model(batch).flatten(0, 1), batch.labels.flatten(),
                                                  {}, at::Reduction::None);
    return ds::Output::weighted(losses, batch.y_weight().flatten());
  });
}

void own_loop(const ds::World& world, torch::nn::Module& model, torch::optim::Adam& adam,
              const std::vector<Photo>& photos, torch::Tensor (*loss)(const Photos&), int e) {
  auto pipeline = photos | ds::RankShard<>{} | ds::Batch{64} | ds::WorkerShard<4>{}
                | ds::ToTensor{} | ds::ToDevice{world.device()};

  ds::sync_weights(world, model);
  ds::SyncedOptimizer optimizer{world, adam, {.clip = 0.5}};
  auto epoch = pipeline.epoch(e);
  auto batch = epoch.begin();
  for (bool more = true; more;) {
    if (batch != epoch.end()) {
      if (const auto size = batch->labels.size(0); size > 0) optimizer.last_backward(loss(*batch), size);
      ++batch;
    }
    more = optimizer.step({.more = batch != epoch.end()}).any.more;
  }
}

void shards(const std::vector<std::string>& paths) {
  using Sample = torch::Tensor;
  const auto images = ds::tar("s3://bucket/train-{0000..1023}.tar");
  const auto chats = ds::parquet_rows("chats/*.parquet", {"messages"});
  const auto web = ds::lines("web/*.jsonl.zst", {.memory = "4G"});
  const auto saved = ds::from_shards(paths, ds::load_samples<Sample>);
  use(images, chats, web, saved);
}

void skipping(int (*decode)(const ds::TarSample&), std::vector<int> (*encode)(const std::string&)) {
  const auto images = ds::tar("train-*.tar") | ds::Map{decode}.skip<std::runtime_error>(100);
  const auto rows = ds::lines("web/*.txt") | ds::Map{encode} | ds::Materialize{"encoded"} | ds::Pack{4096};
  use(images, rows);
}

int main() {}
