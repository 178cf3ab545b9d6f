// A step on several ranks is the step of one process on the joined batch.
#include "train/ranks.hpp"

namespace {

/// Plain LibTorch, with no part of the trainer.
torch::Tensor train_alone(const auto& batches, int epochs, double clip = 0) {
  auto network = make_network();
  torch::optim::SGD sgd{network->parameters(), 0.1};
  for (int epoch = 0; epoch < epochs; ++epoch) {
    for (const Points& batch : batches.epoch(epoch)) {
      sgd.zero_grad();
      squared_error(network)(batch).backward();
      if (clip > 0) torch::nn::utils::clip_grad_norm_(network->parameters(), clip);
      sgd.step();
    }
  }
  return flat_weights(*network);
}

torch::Tensor train_together(const auto& batches, const ds::FitOptions& options) {
  auto network = make_network();
  if (!world().is_leader()) network->parameters().front().data() += 1;  // The leader's must win.
  torch::optim::SGD sgd{network->parameters(), 0.1};
  ds::Trainer{world(), *network, sgd, options}.fit(batches, squared_error(network));
  return flat_weights(*network);
}

auto joined(const auto& source, ds::Index batch) {
  return source | alone() | ds::Batch{batch * world().size()} | ds::ToTensor{};
}

torch::Tensor contrastive_loss(const torch::Tensor& queries, const torch::Tensor& documents,
                               ds::Index offset) {
  return torch::cross_entropy_loss(
      queries.matmul(documents.t()),
      torch::arange(offset, offset + queries.size(0), queries.device()));
}

}  // namespace

TEST_CASE("sync: 20 steps with an uneven last one give the weights of one process") {
  const auto source = make_points(static_cast<int>(40 * world().size()) - 1) | ds::Shuffle{1};
  const auto batches = sharded(source, 4);
  REQUIRE(batches.steps() == 10);
  const torch::Tensor expected = train_alone(joined(source, 4), 2);
  CHECK(distance(train_together(batches, {.epochs = 2}), expected) < 1e-5);

  // The control: without the weighting, the same comparison fails.
  auto network = make_network();
  torch::optim::SGD sgd{network->parameters(), 0.1};
  ds::SyncedOptimizer unweighted{world(), sgd};
  for (const int epoch : {0, 1}) {
    for (const Points& batch : batches.epoch(epoch)) {
      unweighted.backward(squared_error(network)(batch), 1);
      unweighted.step();
    }
  }
  CHECK((distance(flat_weights(*network), expected) > 1e-4) == (world().size() > 1));
}

TEST_CASE("sync: two accumulated batches equal the joined one, and clipping acts on the mean") {
  const auto source = ds::from(make_points(static_cast<int>(24 * world().size()) - 1));
  const torch::Tensor expected = train_alone(joined(source, 8), 2, 0.2);
  CHECK(distance(train_together(sharded(source, 4), {.epochs = 2, .accumulate = 2, .clip = 0.2}),
                 expected) < 1e-5);
  CHECK(distance(train_alone(joined(source, 8), 2), expected) > 1e-3);
}

TEST_CASE("sync: weights count over all ranks and accumulated batches, in steps and in scores") {
  const auto source = ds::from(make_points(static_cast<int>(12 * world().size()) - 1));
  const auto weights_of = [](const Points& batch) { return batch.first.slice(1, 0, 1).relu(); };

  auto reference = make_network();
  torch::optim::SGD plain{reference->parameters(), 0.1};
  const auto errors_of = [&](const Points& batch) {
    return reference->forward(batch.first.to(world().device())).cpu() - batch.second;
  };
  for (const Points& batch : joined(source, 4).epoch(0)) {
    plain.zero_grad();
    const torch::Tensor weights = weights_of(batch);
    ((errors_of(batch).square() * weights).sum() / weights.sum().clamp_min(1e-30)).backward();
    plain.step();
  }

  auto network = make_network();
  torch::optim::SGD sgd{network->parameters(), 0.1};
  const auto step = [&](const Points& batch) {
    const torch::Tensor output = network->forward(batch.first);
    return ds::Output::weighted((output - batch.second).square(), weights_of(batch), output,
                                batch.second);
  };
  const auto batches = sharded(source, 2) | ds::ToDevice{world().device()};
  const ds::FitOptions options{.accumulate = 2, .metrics = {ds::metrics::mae()}};
  const ds::EpochReport report =
      ds::Trainer{world(), *network, sgd, options}.fit(batches, batches, step).back();
  CHECK(distance(flat_weights(*network), flat_weights(*reference)) < 1e-5);

  const Points all = drain(joined(source, 12).epoch(0)).at(0);
  const auto mean = [&](const torch::Tensor& values) {
    return doctest::Approx(
        ((values * weights_of(all)).sum() / weights_of(all).sum()).item<double>());
  };
  CHECK(report["val_samples"] == all.first.size(0));
  CHECK(report["val_loss"] == mean(errors_of(all).square()));
  CHECK(report["val_mae"] == mean(errors_of(all).abs()));
}

TEST_CASE("sync: a parameter that one rank uses is updated on all, and an unused one on none") {
  const std::vector weights{torch::ones({}, torch::requires_grad()),
                            torch::ones({}, torch::requires_grad()),
                            torch::ones({}, torch::requires_grad())};
  torch::optim::SGD sgd{weights, torch::optim::SGDOptions{1}.weight_decay(0.5)};
  ds::SyncedOptimizer optimizer{world(), sgd};
  optimizer.backward(world().is_leader() ? weights[0] + weights[1] : weights[0] * 1, 1);
  CHECK(optimizer.step().samples == world().size());
  CHECK(weights[0].item<double>() == doctest::Approx(-0.5));
  CHECK(weights[1].item<double>() ==
        doctest::Approx(0.5 - (1.0 / static_cast<double>(world().size()))));
  CHECK(weights[2].item<double>() == 1);
}

TEST_CASE("sync: an fp16 overflow on one rank skips the step on all") {
  auto network = make_network();
  torch::optim::SGD sgd{network->parameters(), 0.1};
  ds::SyncedOptimizer optimizer{world(), sgd, {.precision = ds::Precision::fp16}};
  const auto step = [&](double factor) {
    torch::Tensor output;
    {
      const ds::Autocast autocast{world().device(), ds::Precision::fp16};
      output = network->forward(torch::ones({2, 3}, world().device()));
    }
    CHECK((output.scalar_type() == torch::kHalf));
    optimizer.backward(output.to(torch::kFloat).mean() * factor, 2);
    return optimizer.step();
  };
  const torch::Tensor before = flat_weights(*network);
  const double scale = optimizer.loss_scale().value;
  CHECK(step(world().rank() == world().size() - 1 ? 1e6 : 1).skipped);
  CHECK(same(flat_weights(*network), before));
  CHECK(optimizer.loss_scale().value == scale / 2);

  CHECK_FALSE(step(1).skipped);
  // The last weight is the output's bias, whose gradient is 1 once the scale is taken out again.
  CHECK((before - flat_weights(*network))[-1].item<double>() == doctest::Approx(0.1));
  CHECK(same_on_all_ranks(flat_weights(*network)));
}

TEST_CASE("sync: a loss that is not finite on one rank throws on all, and changes nothing") {
  const torch::Tensor weight = torch::ones({}, torch::requires_grad());
  torch::optim::SGD sgd{std::vector{weight}, 0.1};
  ds::SyncedOptimizer optimizer{world(), sgd};
  optimizer.backward(weight / (world().is_leader() ? 0.0 : 1.0), 1);
  CHECK_FAILS(optimizer.step(), "the loss is not finite");
  optimizer.backward((weight - 1).sqrt(), 1);
  CHECK_FAILS(optimizer.step(), "the gradient is not finite");
  CHECK(weight.item<double>() == 1);
}

TEST_CASE(
    "Gather: the gradient with in-batch negatives is that of one process, even with idle ranks") {
  for (const int count : {2, 11}) {
    const auto source = ds::from(make_points(count));
    const auto towers = [] {
      torch::manual_seed(2);
      torch::nn::ModuleList both{torch::nn::Linear{3, 4}, torch::nn::Linear{1, 4}};
      both->to(world().device());
      return both;
    };
    const auto embed = [](auto& model, std::size_t tower, const torch::Tensor& input) {
      return model->template at<torch::nn::LinearImpl>(tower).forward(input.to(world().device()));
    };

    auto lone = towers();
    const Points all = *joined(source, 100).epoch(0).begin();
    contrastive_loss(embed(lone, 0, all.first), embed(lone, 1, all.second), 0).backward();

    auto model = towers();
    torch::optim::SGD sgd{model->parameters(), 0.1};
    const ds::Gather gather{world()};
    const auto batches = sharded(source, 100);
    ds::Trainer{world(), *model, sgd, {.gather = &gather}}.fit(
        batches, batches, [&](const Points& batch) {
          const auto [documents, offset] = gather(embed(model, 1, batch.second));
          return contrastive_loss(embed(model, 0, batch.first), documents, offset);
        });
    for (std::size_t i = 0; i < 4; ++i)
      CHECK(distance(model->parameters()[i].grad(), lone->parameters()[i].grad()) < 1e-6);
    CHECK(lone->parameters()[2].grad().norm().item<double>() > 1e-2);
  }
}

TEST_CASE("sync: three labels of 1 on one rank and a 5 on the other give w = 0.4" *
          doctest::test_suite("2 ranks")) {
  const torch::Tensor w = torch::zeros({}, torch::requires_grad());
  torch::optim::SGD sgd{std::vector{w}, 0.1};
  ds::SyncedOptimizer optimizer{world(), sgd};
  const torch::Tensor labels = world().is_leader() ? torch::ones({3}) : torch::full({1}, 5.0);
  optimizer.backward((w - labels).square().mean(), labels.size(0));
  CHECK(optimizer.step().loss == 7);
  CHECK(w.item<double>() == doctest::Approx(0.4));
}

TEST_CASE("Gather: ranks that gather different things are told so" *
          doctest::test_suite("2 ranks")) {
  CHECK_FAILS(ds::Gather{world()}(torch::ones({2, 3 + world().rank()})),
              "rank 1 gathers a different tensor");
}
