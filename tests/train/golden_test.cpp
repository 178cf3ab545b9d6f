// A resumed run compares these texts with its checkpoint's. They were made by release 93c9237, and
// never change.
#include <list>

#include "train/ranks.hpp"

namespace {

std::string identity_text(const auto& pipeline) {
  std::string text;
  for (const auto& [name, value] : ds::identity_of(pipeline, "it")) {
    text += name.substr(3) + ": " + value + "; ";
  }
  return text;
}

}  // namespace

TEST_SUITE("1 ranks") {
  TEST_CASE("golden: the identity of a range") {
    const auto odd = [](int n) { return n % 2 == 1; };
    const auto same_number = [](int n, ds::Random& /*random*/) { return n; };
    CHECK(identity_text(count_to(1000) | ds::Shuffle{7} | ds::RandomMap{3, same_number} |
                        ds::Take{90} | ds::RankShard{ds::Shard{}, ds::Contiguous{}} | ds::Batch{4} |
                        ds::ToTensor{}) ==
          "data: a range with hash 1793530584; samples: 90; shard: contiguous; stages: Shuffle "
          "seed 7 | RandomMap seed 3 | Take 90; ");
    CHECK(identity_text(count_to(9) | ds::Filter{odd} | alone() | ds::WorkerShard<2>{} |
                        ds::ShuffleBuffer{1, 5} | ds::Batch{4}) ==
          "data: a range with hash 1147951109; stages: RankShard | ShuffleBuffer seed 1 size 5; ");
    CHECK(identity_text(std::list{1, 2} | ds::RankShard{ds::Shard{}, ds::ByKey{odd}}) ==
          "data: ; stages: RankShard by key; ");
    CHECK(identity_text(panel() | by_user() | windows_of_four().stride(2) |
                        ds::SplitByKey{0.25}.seed(4).train() | ds::SplitByTime{6}.valid()) ==
          "data: a range with hash 1812628504; samples: 4; stages: SlidingWindow 4 stride 2 "
          "horizon 0 targets 1 | SplitByKey 0.25 seed 4 train | SplitByTime 6 valid; ");
    CHECK(identity_text(ds::from_factory([] { return count_to(5); })) ==
          "data: ; samples: 5; stages: ; ");
  }

  TEST_CASE("golden: the identity of files, tensors and examples") {
    const torch::Tensor ramp = torch::arange(6, torch::kFloat);
    CHECK(identity_text(ds::from(std::vector<std::string>{"/a/x/1.pt", "/a/y/2.pt"})) ==
          "data: a range with hash 1455220576; samples: 2; stages: ; ");
    CHECK(identity_text(ds::from(std::vector{std::pair{ramp, 0.5}})) ==
          "data: a range with hash 2112447608; samples: 1; stages: ; ");
    CHECK(identity_text(ds::from(std::vector{torch::data::Example<>{ramp, ramp + 1}})) ==
          "data: a range with hash 3231124918; samples: 1; stages: ; ");
  }

  TEST_CASE("golden: the identity of a table") {
    const auto windows = [](const char* file, ds::TableOptions options) {
      return ds::table(std::string{DDPSTREAM_STORED "/"} + file, std::move(options)) |
             ds::GroupBy{"id"}.order_by("day") | ds::SlidingWindow<4>{}.targets(2);
    };
    CHECK(identity_text(windows("train.parquet", {.label = "y"}) | ds::Shuffle{1}) ==
          "data: a table with hash 2375046623; samples: 180; stages: SlidingWindow 4 stride 1 "
          "horizon 1 targets 2 | Shuffle seed 1; ");
    CHECK(identity_text(windows("train.parquet", {.label = "y", .block_rows = 30}) |
                        ds::SplitByKey{0.5}.valid() | alone() | ds::Batch{2}) ==
          "data: a table with hash 418265811; samples: 90; stages: SlidingWindow 4 stride 1 "
          "horizon 1 targets 2 | SplitByKey 0.5 seed 0 valid; ");
    CHECK(identity_text(windows("valid.csv", {.where = "id != 0", .nulls = ds::Nulls::zero})) ==
          "data: a table with hash 644545303; samples: 12; stages: SlidingWindow 4 stride 1 "
          "horizon 1 targets 2; ");
  }
}
