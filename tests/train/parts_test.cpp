// The parts that a loop of one's own is made of.
#include <ddpstream/ddp/detail/launcher_env.hpp>
#include <ddpstream/io/posix.hpp>

#include "environment.hpp"
#include "train/ranks.hpp"

namespace {

ds::Scores score(const ds::Metric& metric, const torch::Tensor& prediction,
                 const torch::Tensor& target) {
  ds::Tally tally{{metric}};
  tally.add({torch::zeros({}), prediction, target}, prediction.size(0));
  return tally.finish(world());
}

}  // namespace

TEST_CASE("Tally: squared errors of 10, 0, 0, 0, 0 have the mean 2 on any number of ranks") {
  const ds::Metric largest{
      .name = "largest",
      .collect = [](const auto& errors, const auto& /*target*/) { return errors.unsqueeze(1); },
      .finish = [](const at::Tensor& rows) { return rows.max().item<double>(); },
      .summed = false};
  ds::Tally tally{{ds::metrics::rmse(), largest}};
  for (const torch::Tensor& squares : sharded(std::vector{10.0, 0.0, 0.0, 0.0, 0.0}, 2).epoch(0)) {
    tally.add({squares.mean(), squares.sqrt(), squares * 0}, squares.size(0));
  }
  const ds::Scores scores = tally.finish(world());
  CHECK(scores.at("samples") == 5);
  CHECK(scores.at("loss") == doctest::Approx(2));
  CHECK(scores.at("rmse") == doctest::Approx(std::sqrt(2)));
  CHECK(scores.at("largest") == doctest::Approx(std::sqrt(10)));
}

TEST_CASE("Tally: AUROC and accuracy span ranks that each see one class" *
          doctest::test_suite("2 ranks")) {
  const torch::Tensor probabilities =
      world().is_leader() ? torch::tensor({0.1, 0.4}) : torch::tensor({0.35, 0.8});
  const torch::Tensor classes = torch::full({2}, world().rank());
  CHECK(score(ds::metrics::auroc(), probabilities, classes).at("auroc") == 0.75);
  CHECK(score(ds::metrics::accuracy(), probabilities, classes).at("accuracy") == 0.75);
}

TEST_CASE("metrics: what has no answer is NaN, and what is a mistake is an error") {
  const torch::Tensor halves = torch::full({3}, 0.5);
  CHECK(std::isnan(score(ds::metrics::auroc(), halves, torch::ones({3})).at("auroc")));
  CHECK_FAILS(score(ds::metrics::auroc(), halves, torch::arange(3)), "other than 0 or 1");
  CHECK_FAILS(score(ds::metrics::f1(), halves, torch::arange(3)), "other than 0 or 1");
  for (const ds::Metric& metric : {ds::metrics::accuracy(), ds::metrics::f1()}) {
    CHECK_FAILS(score(metric, halves - 1, torch::ones({3})), "apply a sigmoid");
  }
  CHECK_FAILS(score(ds::metrics::mae(), halves, torch::ones({3, 3})),
              "one prediction for each target");
  CHECK_FAILS((ds::Tally{{ds::metrics::f1(), ds::metrics::f1()}}), "is taken");
}

TEST_CASE("World: texts and strided tensors travel whole, and the leader's failure reaches all") {
  const std::vector<std::string> texts =
      world().all_gather(std::string(static_cast<std::size_t>(world().rank()), '\0'));
  REQUIRE(std::ssize(texts) == world().size());
  for (std::size_t rank = 0; rank < texts.size(); ++rank)
    CHECK(texts[rank] == std::string(rank, '\0'));

  const torch::Tensor strided = (torch::arange(6) + world().rank()).view({2, 3}).t();
  world().broadcast(strided);
  CHECK(same(strided, torch::arange(6).view({2, 3}).t()));
  CHECK_FAILS(world().on_leader([] { throw std::runtime_error{"disk full"}; }), "disk full");
}

TEST_CASE("Checkpoint: any changed or missing byte is noticed" * doctest::test_suite("1 ranks")) {
  ds::Checkpoint checkpoint;
  checkpoint.put("model", *make_network());
  const std::string bytes = checkpoint.bytes();
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    std::string changed = bytes;
    changed[at] = static_cast<char>(changed[at] ^ 1);
    CHECK_FAILS((ds::Checkpoint{changed, "x.pt"}), "x.pt: the checkpoint is damaged");
    CHECK_FAILS((ds::Checkpoint{bytes.substr(0, at), "x.pt"}), "x.pt: the checkpoint is damaged");
  }
}

TEST_CASE("Checkpoint: it restores what was put, and only into the same shape" *
          doctest::test_suite("1 ranks")) {
  const TemporaryFolder folder;
  const auto network = make_network();
  const torch::Tensor before = flat_weights(*network);
  const ds::Normalization scale{.features = {{.mean = 0.1, .deviation = 2}},
                                .label = {.mean = 3, .deviation = 4}};
  ds::Checkpoint saved;
  saved.put("model", *network);
  saved.put("scale", scale);
  network->parameters().front().data().zero_();
  saved.save(folder / "x.pt");

  const auto loaded = ds::Checkpoint::load(folder / "x.pt");
  loaded.restore("model", *network);
  CHECK(same(flat_weights(*network), before));
  ds::Normalization restored;
  loaded.restore("scale", restored);
  CHECK(restored == scale);
  CHECK_FAILS(loaded.restore("model", *torch::nn::Sequential{torch::nn::Linear{3, 9}}),
              "0.bias is [8] there and [9] here");
  CHECK_FAILS(loaded.restore("model", *torch::nn::Sequential{torch::nn::Linear{3, 8}}),
              "it has more weights");
  CHECK_FAILS(loaded.get("other"), "x.pt: the checkpoint has no \"other\"");
}

TEST_CASE("World: a rank survives writing to a peer that has gone" *
          doctest::test_suite("2 ranks")) {
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  close(ends[0]);
  CHECK_FALSE(ds::detail::write_all(ends[1], "anyone there?"));
  close(ends[1]);
}

TEST_CASE("launch: the first host of a SLURM node list" * doctest::test_suite("1 ranks")) {
  CHECK(ds::detail::first_host("gpu[07-09,12],login1") == "gpu07");
  CHECK(ds::detail::first_host("a1,b[2-3]") == "a1");
  CHECK(ds::detail::first_host("rack[3,5]-node[01-16]") == "rack3-node01");
}

TEST_CASE("launch: a rank takes one of the cards that it is shown" *
          doctest::test_suite("1 ranks")) {
  using ds::detail::gpu_of;
  CHECK(gpu_of(3, 8) == 3);
  CHECK(gpu_of(3, 1) == 0);
  CHECK_FAILS(gpu_of(3, 2), "local rank 3 has no GPU");
  const ScopedVariables srun{{{"SLURM_STEP_ID", "0"}}};
  CHECK(gpu_of(5, 4) == 1);
  const ScopedVariables torchrun{{{"LOCAL_WORLD_SIZE", "8"}}};
  CHECK_FAILS(gpu_of(5, 4), "local rank 5 has no GPU");
  const ScopedVariables nproc{{{ds::detail::report_variable, "9"}}};
  CHECK_FAILS(gpu_of(1, 1), "local rank 1 has no GPU");
}

TEST_CASE("Checkpoint: an optimizer keeps its own settings" * doctest::test_suite("1 ranks")) {
  const auto network = make_network();
  ds::Checkpoint checkpoint;
  checkpoint.put("optimizer", torch::optim::Adam{network->parameters()});
  torch::optim::Adam adam{network->parameters(), torch::optim::AdamOptions{}.weight_decay(0.5)};
  checkpoint.restore("optimizer", adam);
  CHECK(dynamic_cast<torch::optim::AdamOptions&>(adam.param_groups()[0].options()).weight_decay() ==
        0.5);
}
