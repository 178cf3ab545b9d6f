#include "train/ranks.hpp"

TEST_CASE("audit: ranks that differ stop at the start, with the difference named" *
          doctest::test_suite("3 ranks")) {
  const int odd = world().rank() == 2 ? 1 : 0;
  const auto batches = [](int size, int data, int seed, int batch) {
    return sharded(make_points(size, static_cast<std::uint64_t>(data)) | ds::Shuffle{seed}, batch);
  };
  CHECK_FAILS(Run{}.fit({}, batches(20, 0, odd, 2)),
              "Shuffle seed 0 on rank 0, but Shuffle seed 1 on rank 2");
  CHECK_FAILS(Run{}.fit({.seed = static_cast<std::uint64_t>(odd)}, batches(20, 0, 0, 2)),
              "differ in seed: 0");
  CHECK_FAILS(Run{}.fit({}, batches(20, odd, 0, 2)), "differ in training data");
  CHECK_FAILS(Run{}.fit({}, batches(20, 0, 0, 2 + odd)),
              "training batch: 6 over all ranks on rank 0, but 9");
  Run wider;
  wider.network->push_back(torch::nn::Linear{1, 1 + odd});
  CHECK_FAILS(wider.fit({}, batches(20, 0, 0, 2)),
              "model weight 3.bias: Float [1] on rank 0, but Float [2] on rank 2");
}

TEST_CASE("audit: a source that feeds all ranks alike is caught in the first epoch" *
          doctest::test_suite("2 ranks")) {
  struct Own {
    torch::Tensor x;
    torch::Tensor y;
  };
  for (const int size : {41, 4000}) {
    const std::vector<Point> points = make_points(size);
    const auto next = [&points, count = std::make_shared<std::size_t>()](int /*index*/) {
      return points.at((*count)++);
    };
    const auto batches =
        sharded(count_to(size) | ds::Map{next}, 4) |
        ds::Map{[](const Points& batch) { return Own{.x = batch.first, .y = batch.second}; }};
    Run run;
    const auto step = [&](const Own& batch) {
      return squared_error(run.network)({batch.x, batch.y});
    };
    CHECK_FAILS((ds::Trainer{world(), *run.network, run.sgd}.fit(batches, step)),
                "ranks 0 and 1 are fed the same batches");
  }
}

TEST_CASE("audit: it passes what it cannot see into, and what is replicated on purpose" *
          doctest::test_suite("2 ranks")) {
  struct Opaque {
    int label;
    const int* pixels;
  };
  torch::nn::Linear model{1, 1};
  torch::optim::SGD sgd{model->parameters(), 0.1};
  const auto pairs =
      count_to(80) | ds::Map{[](const int& n) { return Opaque{.label = n / 2, .pixels = &n}; }};
  const auto history = ds::Trainer{world(), *model, sgd}.fit(
      pairs | ds::RankShard<>{} | ds::Batch{4},
      [&](const auto& /*batch*/) { return model->bias.square(); });
  CHECK(history.at(0)["train_samples"] == 80);

  const auto replicated = make_points(40) | ds::Replicated{} | ds::Batch{4} | ds::ToTensor{};
  CHECK(Run{}.fit({}, replicated, replicated).at(0)["val_samples"] == 40);
}

TEST_CASE("audit: weights that have drifted apart are caught" * doctest::test_suite("2 ranks")) {
  Run run;
  const auto step = [&](const Points& batch) {
    run.network->parameters().front().data() += world().rank();
    return squared_error(run.network)(batch);
  };
  CHECK_FAILS((ds::Trainer{world(), *run.network, run.sgd}.fit(sharded(make_points(8), 2), step)),
              "the weights of rank 1 differ");
}

TEST_CASE("audit: a list of files may be mounted elsewhere, but not be in another order") {
  const auto data = [](std::vector<std::string> paths) {
    return ds::identity_of(ds::from(std::move(paths)), "training");
  };
  CHECK(data({"/a/1/part", "/a/2/part"}) == data({"/mnt/b/1/part", "/mnt/b/2/part"}));
  CHECK(data({"/a/1/part", "/a/2/part"}) != data({"/a/2/part", "/a/1/part"}));
}
