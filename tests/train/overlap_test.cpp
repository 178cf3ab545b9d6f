// Buckets that set off during the backward pass, and steps that do not wait for their results.
#include <csignal>

#include "train/ranks.hpp"

namespace {

/// Layers of which one is used by the leader alone, and one by nobody. All sums are in float64.
struct Branches : torch::nn::Module {
  torch::nn::ModuleList layers = register_module("layers", torch::nn::ModuleList{});

  Branches() {
    torch::manual_seed(3);
    for (int i = 0; i < 6; ++i) layers->push_back(torch::nn::Linear{3, 3});
    to(world().device(), torch::kDouble);
  }

  torch::Tensor loss(const Points& batch) {
    torch::Tensor x = batch.first.to(world().device(), torch::kDouble);
    for (const std::size_t i : {0U, 2U, 3U, 4U, 5U}) {
      if (i != 3 || world().is_leader()) x = layers->at<torch::nn::LinearImpl>(i).forward(x).tanh();
    }
    return (x - batch.second.to(x.options())).square().mean();
  }
};

torch::Tensor train_branches(ds::FitOptions options) {
  // The last step has one sample, so every other rank's batch is empty there.
  const auto batches = make_points(15) | ds::RankShard<>{} | ds::Batch::global(2) | ds::ToTensor{};
  Branches model;
  torch::optim::Adam adam{model.parameters(), torch::optim::AdamOptions{0.05}.weight_decay(0.1)};
  options.epochs = 2;
  options.clip = 0.3;
  ds::Trainer{world(), model, adam, options}.fit(
      batches, [&](const Points& batch) { return model.loss(batch); });
  return flat_weights(model);
}

torch::Tensor weight() { return torch::ones({}, torch::requires_grad().device(world().device())); }

}  // namespace

TEST_CASE("buckets: many small ones, and running ahead, give the weights of one flat bucket") {
  const torch::Tensor start = flat_weights(Branches{});
  for (const int accumulate : {1, 3}) {
    const torch::Tensor flat = train_branches({.accumulate = accumulate, .run_ahead = false});
    CHECK(distance(flat, start) > 0.05);
    CHECK(same(flat.slice(0, 12, 24), start.slice(0, 12, 24)));  // The unused layer
    for (const int bytes : {1, 100, 1 << 20}) {
      for (const bool ahead : {false, true}) {
        const torch::Tensor weights =
            train_branches({.accumulate = accumulate, .bucket_bytes = bytes, .run_ahead = ahead});
        CHECK(distance(weights, flat) < 1e-12);
        CHECK(same_on_all_ranks(weights));
      }
    }
  }
}

TEST_CASE("buckets: the first is sent before the backward pass ends" *
          doctest::test_suite("2 ranks")) {
  // Rank 1 plays the buckets by hand. Rank 0 is held in its pass until rank 1 has had the first.
  const SharedFolder folder;
  const std::string arrived = folder.path() + "/arrived";
  if (world().is_leader()) {
    const std::vector weights{weight(), weight()};
    torch::optim::SGD sgd{weights, 0.1};
    ds::SyncedOptimizer optimizer{world(), sgd, {.bucket_bytes = 1}};
    const torch::Tensor hidden = weights[0] * 7;
    bool in_time = false;
    hidden.register_hook([&](const torch::Tensor& /*gradient*/) {
      for (int waited = 0; waited < 3000 && !(in_time = std::filesystem::exists(arrived));
           ++waited) {
        std::this_thread::sleep_for(std::chrono::milliseconds{10});
      }
    });
    optimizer.last_backward(hidden * weights[1], 1);
    CHECK_FAILS(optimizer.backward(weights[0] * 1, 1), "has had its last backward pass");
    optimizer.step();
    CHECK(in_time);
  } else {
    const torch::Tensor first = torch::zeros({1}, world().device());
    world().all_reduce(first);
    CHECK(first.item<float>() == 7);
    std::ofstream{arrived}.flush();
    world().all_reduce(torch::zeros({8}, world().device()));  // A gradient and seven notes
  }
}

TEST_CASE("step_ahead: results come one step late, and what is not finite reaches no weight") {
  const torch::Tensor w = weight();
  torch::optim::SGD sgd{std::vector{w}, 0.25};
  ds::SyncedOptimizer optimizer{world(), sgd};
  optimizer.backward(w * 2, 1);
  CHECK(optimizer.step_ahead({.stop = world().is_leader()}).samples == 0);

  optimizer.backward(w / (world().is_leader() ? 0.0 : 1.0), 1);
  const ds::StepResult first = optimizer.step_ahead();
  CHECK((first.samples == world().size() && first.loss == 2 && first.any.stop));
  CHECK_FAILS(optimizer.settle(), "the loss is not finite");
  CHECK(w.item<double>() == 0.5);
}

TEST_CASE("step_ahead: a run stops one step after SIGTERM, and saves no step that was not finite") {
  const auto batches = sharded(make_points(40), 2);
  Run unbroken;
  unbroken.fit({.run_ahead = false}, batches);

  const SharedFolder folder;
  const ds::FitOptions options{
      .run_ahead = true, .out = folder.path(), .checkpoint_every = 3, .resume = true};
  const auto fit = [&](const auto& spoil) {
    Run run;
    ds::Trainer{world(), *run.network, run.sgd, options}.fit(
        batches, [&](const Points& batch) { return spoil(squared_error(run.network)(batch)); });
  };
  const auto saved_step = [&] {
    return ds::Checkpoint::load(folder.path() + "/last.pt").get("step").toInt();
  };
  CHECK_THROWS_AS(fit([](const torch::Tensor& loss) { return loss + std::raise(SIGTERM); }),
                  ds::Interrupted);
  CHECK(saved_step() == 2);
  CHECK_FAILS(fit([](const torch::Tensor& loss) { return loss / 0; }), "the loss is not finite");
  CHECK(saved_step() == 2);

  Run resumed;
  CHECK(resumed.fit(options, batches).at(0)["train_samples"] == 40);
  CHECK(same(flat_weights(*resumed.network), flat_weights(*unbroken.network)));
}

TEST_CASE("ToDevice: the batches are the host's, bit for bit, and all may be kept") {
  const auto host = sharded(make_points(3000) | ds::Shuffle{1}, 16) | ds::WorkerShard<3>{};
  const std::vector<Points> expected = drain(host.epoch(0));
  const std::vector<Points> moved = drain((host | ds::ToDevice{world().device()}).epoch(0));
  REQUIRE(moved.size() == expected.size());
  for (std::size_t i = 0; i < moved.size(); ++i) {
    CHECK((moved[i].first.device() == world().device()));
    CHECK(same(moved[i].first.cpu(), expected[i].first));
    CHECK(same(moved[i].second.cpu(), expected[i].second));
  }
}

#ifdef USE_C10D_NCCL
TEST_CASE("step_ahead: the host never waits for the GPU's stream") {
  if (!world().device().is_cuda()) {
    std::puts("SKIPPED: whether a step waits for the GPU shows only on one");
    return;
  }
  auto network = make_network();
  torch::optim::Adam adam{network->parameters()};
  ds::SyncedOptimizer optimizer{world(), adam, {.clip = 0.5, .bucket_bytes = 16}};
  const auto train = [&] {
    for (const Points& batch :
         (sharded(make_points(96), 4) | ds::ToDevice{world().device()}).epoch(0)) {
      optimizer.last_backward(squared_error(network)(batch), 4);
      optimizer.step_ahead();
    }
  };
  train();
  c10::cuda::warning_state().set_sync_debug_mode(c10::cuda::SyncDebugMode::L_ERROR);
  CHECK_NOTHROW(train());
  CHECK_THROWS(flat_weights(*network));  // The control
  c10::cuda::warning_state().set_sync_debug_mode(c10::cuda::SyncDebugMode::L_DISABLED);
}
#endif
