#include "train/ranks.hpp"

namespace {

Point to_point(int value) {
  const float x = static_cast<float>(value) / 100;
  return {{x, x * x, 1}, {x}};
}

auto points_of(const auto& groups) {
  return groups | windows_of_four() | first_value() | ds::Map{to_point};
}

struct Crash {};

}  // namespace

TEST_CASE("Trainer: 3 windows are trained on and validated once, however many ranks there are") {
  const auto batches = sharded(points_of(panel({6}) | by_user()), 4);
  Run run;
  const ds::EpochReport report = run.fit({}, batches, batches).at(0);
  CHECK(report["train_samples"] == 3);
  CHECK(report["val_samples"] == 3);
  CHECK(same_on_all_ranks(flat_weights(*run.network)));
}

TEST_CASE("Trainer: streams of very unequal length end together" * doctest::test_suite("2 ranks")) {
  const auto load = [](int id) {
    std::vector<Row> rows = panel({103, 5});
    std::erase_if(rows, [id](const Row& row) { return row.id != id; });
    return rows;
  };
  const auto groups =
      Ints{1, 2} | ds::WholeGroups{} | ds::RankShard<>{} | ds::FlatMap{load} | by_user();
  const auto batches = points_of(groups) | ds::Batch{4} | ds::ToTensor{};
  Run run;
  const auto history = run.fit({.epochs = 2}, batches, batches);
  REQUIRE(history.size() == 2);
  for (const ds::EpochReport& report : history) {
    CHECK(report["train_samples"] == 102);
    CHECK(report["val_samples"] == 102);
    CHECK(report.rank_samples == std::vector<ds::Index>{100, 2});
  }
  CHECK(same_on_all_ranks(flat_weights(*run.network)));
  CHECK(distance(flat_weights(*run.network), flat_weights(*make_network())) > 0);
}

TEST_CASE(
    "Trainer: BatchNorm gets no batch of one, and ends with the same statistics on all ranks") {
  torch::nn::Sequential network{torch::nn::BatchNorm1d{3}, torch::nn::Linear{3, 1}};
  network->to(world().device());
  torch::optim::SGD sgd{network->parameters(), 0.01};
  const auto batches = sharded(points_of(panel() | by_user()), world().size() == 1 ? 13 : 6);
  const auto history = ds::Trainer{world(), *network, sgd}.fit(batches, [&](const Points& batch) {
    CHECK(batch.first.size(0) > 1);
    return squared_error(network)(batch);
  });
  CHECK(history.at(0)["train_samples"] == 14);
  CHECK(same_on_all_ranks(network->named_buffers()["0.running_mean"]));
}

TEST_CASE("Trainer: what drop_last leaves out is reported") {
  const auto batches =
      make_points(29) | ds::RankShard<>{} | ds::Batch::global(12).drop_last() | ds::ToTensor{};
  const ds::EpochReport report = Run{}.fit({}, batches).at(0);
  CHECK(report["train_samples"] == 24);
  CHECK(report["dropped_samples"] == 5);
  CHECK(report["data_share"] + report["compute_share"] + report["sync_share"] ==
        doctest::Approx(1));
}

TEST_CASE("Trainer: the learning rate is cut and the run stops on the score of all ranks") {
  // Only the mean over all samples stops improving after the second epoch: the first one's does
  // not.
  const std::vector<std::array<double, 2>> losses{{9, 1}, {7, 1}, {6, 3}, {5, 4},
                                                  {4, 5}, {3, 6}, {2, 7}, {1, 8}};
  const SharedFolder folder;
  std::size_t epoch = 0;
  torch::nn::Linear model{1, 1};
  torch::optim::SGD sgd{model->parameters(), 1};
  ds::Trainer trainer{world(),
                      *model,
                      sgd,
                      {.epochs = 8,
                       .lr_patience = 2,
                       .lr_factor = 0.5,
                       .stop_patience = 5,
                       .out = folder.path(),
                       .keep_checkpoints = true,
                       .on_epoch = [&](const auto& /*report*/) { ++epoch; }}};
  const auto batches = count_to(2) | ds::RankShard<>{} | ds::Batch{1};
  std::vector<double> rates;
  for (const ds::EpochReport& report : trainer.fit(batches, batches, [&](const Ints& batch) {
         return (model->bias * 0) + losses.at(epoch).at(static_cast<std::size_t>(batch[0]));
       })) {
    rates.push_back(report["lr"]);
  }
  CHECK(rates == std::vector{1.0, 1.0, 1.0, 1.0, 0.5, 0.5, 0.25});
  if (world().is_leader()) {
    CHECK(ds::Checkpoint::load(folder.path() + "/best.pt").get("epoch").toInt() == 2);
    CHECK(ds::Checkpoint::load(folder.path() + "/epoch-4.pt").get("epoch").toInt() == 5);
  }
}

TEST_CASE("Trainer: a resumed stream goes on to the unbroken run's weights and scores") {
  const auto keep = ds::Filter{[](const Point& point) { return point.first[0] < 0.3F; }};
  const auto batches = make_points(60) | ds::RankShard<>{} | keep | ds::ShuffleBuffer{1, 5} |
                       ds::Batch{2} | ds::ToTensor{};
  const SharedFolder folder;
  ds::FitOptions options{.epochs = 2, .lr_schedule = [](ds::Index step) {
                           return 1.0 / static_cast<double>(step + 1);
                         }};
  Run unbroken;
  const auto expected = unbroken.fit(options, batches);

  options.out = folder.path();
  options.checkpoint_every = 3;
  options.resume = true;
  ds::FitOptions crashing = options;
  crashing.lr_schedule = [&](ds::Index step) {
    return step == std::llround(expected[0]["steps"]) + 4 ? throw Crash{}
                                                          : options.lr_schedule(step);
  };
  CHECK_THROWS_AS(Run{}.fit(crashing, batches), Crash);
  Run resumed;
  const auto history = resumed.fit(options, batches);
  CHECK(same(flat_weights(*resumed.network), flat_weights(*unbroken.network)));
  CHECK(history.at(1)["train_loss"] == expected[1]["train_loss"]);
  CHECK(history.at(1).rank_samples == expected[1].rank_samples);
}

TEST_CASE("Trainer: a folder is neither overwritten nor resumed by another job") {
  const SharedFolder folder;
  const auto batches = [](std::uint64_t data, int seed) {
    return sharded(make_points(20, data) | ds::Shuffle{seed}, 4);
  };
  Run{}.fit({.out = folder.path()}, batches(0, 0));
  CHECK_FAILS(Run{}.fit({.out = folder.path()}, batches(0, 0)), "holds an earlier run");
  const ds::FitOptions resume{.epochs = 2, .out = folder.path(), .resume = true};
  CHECK_FAILS(Run{}.fit(resume, batches(1, 0)),
              "last.pt: the checkpoint is of another job, which differs in training data");
  CHECK_FAILS(Run{}.fit(resume, batches(0, 1)), "Shuffle seed 0 there, but Shuffle seed 1 here");
  CHECK_FAILS(Run{}.fit({.maximize = true, .out = folder.path(), .resume = true}, batches(0, 0)),
              "differs in monitor");
  CHECK(Run{}.fit(resume, batches(0, 0)).size() == 2);

  world().on_leader([&] {
    for (const char* name : {"/last.pt", "/metrics.jsonl"})
      std::filesystem::remove(folder.path() + name);
  });
  CHECK_FAILS(Run{}.fit(resume, batches(0, 0)), "no last.pt to resume from");
}

TEST_CASE("Trainer: set-ups that cannot work are refused") {
  const auto batches = sharded(make_points(8), 2);
  const auto nothing =
      sharded(make_points(8) | ds::Filter{[](const Point& /*point*/) { return false; }}, 2);
  CHECK_FAILS(Run{}.fit({}, sharded(make_points(0), 2)), "the training data has no samples");
  CHECK_FAILS(Run{}.fit({}, nothing), "the training data has no samples");
  CHECK_FAILS(Run{}.fit({}, batches, nothing), "the validation data has no samples");
  CHECK_FAILS(Run{}.fit({.monitor = "val_loss"}, batches), "there is no score \"val_loss\"");
  CHECK_FAILS(Run{}.fit({.metrics = {ds::metrics::mae()}}, batches), "needs predictions");
  CHECK_FAILS(Run{}.fit({.resume = true}, batches), "need an output folder");
  CHECK_FAILS(Run{}.fit({}, make_points(8) | as_rank(0, 9) | ds::Batch{2} | ds::ToTensor{}),
              "is sharded as rank 0 of 9");
}

TEST_CASE(
    "Trainer: SIGTERM in validation saves, and the resumed run draws what an unbroken one does") {
  const auto jitter = ds::Map{
      [](const Points& batch) { return Points{batch.first + torch::rand({3}), batch.second}; }};
  const auto train = make_points(29) | ds::RankShard<>{} | ds::Batch::global(12).drop_last() |
                     ds::ToTensor{} | jitter;
  const auto valid = sharded(make_points(40), 2);
  Run unbroken;
  const auto expected = unbroken.fit({.epochs = 2}, train, valid);

  for (const bool in_validation : {false, true}) {
    const SharedFolder folder;
    const ds::FitOptions options{
        .epochs = 2, .run_ahead = false, .out = folder.path(), .resume = true};
    Run stopped;
    int calls = 0;
    const auto step = [&](const Points& batch) {
      ++calls;
      if (stopped.network->is_training() != in_validation) static_cast<void>(std::raise(SIGTERM));
      return squared_error(stopped.network)(batch);
    };
    CHECK_THROWS_AS(
        (ds::Trainer{world(), *stopped.network, stopped.sgd, options}.fit(train, valid, step)),
        ds::Interrupted);
    CHECK(calls == (in_validation ? 3 : 1));

    Run resumed;
    const auto history = resumed.fit(options, train, valid);
    CHECK(same(flat_weights(*resumed.network), flat_weights(*unbroken.network)));
    for (const char* name : {"val_loss", "val_samples", "train_loss", "dropped_samples", "steps"})
      CHECK(history.at(0)[name] == expected[0][name]);
  }
}

TEST_CASE("Trainer: weights or a validation loss that are not finite are never saved") {
  const SharedFolder folder;
  const auto batches = sharded(make_points(24), 2);
  ds::FitOptions options{.lr_schedule = [](ds::Index step) { return step == 1 ? 3e40 : 1; },
                         .out = folder.path(),
                         .checkpoint_every = 1,
                         .resume = true};
  Run run;
  const auto steep = [&](const Points& batch) { return 1000 * squared_error(run.network)(batch); };
  CHECK_FAILS((ds::Trainer{world(), *run.network, run.sgd, options}.fit(batches, steep)),
              "is not finite after step 2");
  CHECK(ds::Checkpoint::load(folder.path() + "/last.pt").get("step").toInt() == 1);
  CHECK(run.sgd.param_groups().front().options().get_lr() == 0.01);

  std::vector<Point> broken = make_points(4);
  broken[0].second[0] = std::numeric_limits<float>::infinity();
  CHECK_FAILS(Run{}.fit({}, batches, sharded(broken, 2)),
              "the validation loss of epoch 0 is not finite");
}

TEST_CASE("Trainer: a parameter that only the optimizer knows is refused") {
  Run run;
  run.sgd.add_param_group(std::vector{torch::ones({7}, torch::requires_grad())});
  CHECK_FAILS(run.fit({}, sharded(make_points(8), 2)),
              "a parameter of shape [7] that the model lacks");
}
