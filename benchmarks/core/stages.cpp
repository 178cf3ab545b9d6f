#include <algorithm>
#include <chrono>
#include <cstdint>
#include <numeric>
#include <ranges>
#include <thread>
#include <vector>

#include <benchmark/benchmark.h>

#include <ddpstream/core.hpp>

namespace ds = ddpstream;

namespace {

void consume(const auto& pipeline, ds::Index epoch) {
  for (auto& batch : pipeline.epoch(epoch)) benchmark::DoNotOptimize(batch);
}

/// Samples that each wait 1 ms. The ranks are threads here, and they never communicate.
void slow_samples(benchmark::State& state) {
  constexpr int samples = 1024;
  const std::int64_t world = state.range(0);
  const auto wait = [](int sample) {
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
    return sample;
  };
  for ([[maybe_unused]] const auto iteration : state) {
    std::vector<std::jthread> ranks;
    for (const std::int64_t rank : std::views::iota(0, world)) {
      ranks.emplace_back([&, rank] {
        consume(std::views::iota(0, samples) | ds::RankShard{ds::Shard{rank, world}} |
                    ds::WorkerShard<>{state.range(1)} | ds::Map{wait} | ds::Batch{8},
                0);
      });
    }
  }
  state.SetItemsProcessed(state.iterations() * samples);
}

constexpr int numbers = 1 << 20;
constexpr auto is_kept = [](int n) { return n % 3 != 0; };
constexpr auto scrambled = [](int n) { return n ^ (n >> 3); };

/// One stage between a million integers and batches of 512.
void one_stage(benchmark::State& state, const auto& stage) {
  const auto pipeline = std::views::iota(0, numbers) | stage | ds::RankShard<>{} | ds::Batch{512};
  for ([[maybe_unused]] const auto iteration : state) consume(pipeline, 0);
  state.SetItemsProcessed(state.iterations() * numbers);
}

/// `each(add)` calls `add` with every sample.
void without_ddpstream(benchmark::State& state, const auto& each) {
  std::vector<int> batch;
  for ([[maybe_unused]] const auto iteration : state) {
    each([&](int sample) {
      batch.push_back(sample);
      if (batch.size() < 512) return;
      benchmark::DoNotOptimize(batch.data());
      benchmark::ClobberMemory();
      batch.clear();
    });
  }
  state.SetItemsProcessed(state.iterations() * numbers);
}

void one_view(benchmark::State& state, const auto& view) {
  without_ddpstream(state, [&](const auto& add) {
    for (const int sample : std::views::iota(0, numbers) | view) add(sample);
  });
}

void map_by_hand(benchmark::State& state) {
  without_ddpstream(state, [](const auto& add) {
    for (int n = 0; n < numbers; ++n) add(scrambled(n));
  });
}

void filter_by_hand(benchmark::State& state) {
  without_ddpstream(state, [](const auto& add) {
    for (int n = 0; n < numbers; ++n) {
      if (is_kept(n)) add(n);
    }
  });
}

void shuffle_by_hand(benchmark::State& state) {
  std::vector<int> order(numbers);
  std::ranges::iota(order, 0);
  ds::Random random{0};
  without_ddpstream(state, [&](const auto& add) {
    std::ranges::shuffle(order, random);
    std::ranges::for_each(order, add);
  });
}

/// The first batch from the middle of a shuffled epoch of a billion samples.
void first_batch_after_seek(benchmark::State& state) {
  const auto pipeline =
      std::views::iota(0, 1'000'000'000) | ds::Shuffle{0} | ds::RankShard<>{} | ds::Batch{512};
  for ([[maybe_unused]] const auto iteration : state) {
    auto epoch = pipeline.resume({.epoch = 3, .consumed = 500'000'000});
    benchmark::DoNotOptimize(*epoch.begin());
  }
}

}  // namespace

// NOLINTBEGIN(bugprone-throwing-static-initialization)
BENCHMARK(slow_samples)->ArgNames({"ranks", "workers"})->Args({1, 1})->Args({4, 4})->UseRealTime();
BENCHMARK_CAPTURE(one_stage, map, ds::Map{scrambled});
BENCHMARK_CAPTURE(one_view, map, std::views::transform(scrambled));
BENCHMARK(map_by_hand);
BENCHMARK_CAPTURE(one_stage, filter, ds::Filter{is_kept});
BENCHMARK_CAPTURE(one_view, filter, std::views::filter(is_kept));
BENCHMARK(filter_by_hand);
BENCHMARK_CAPTURE(one_stage, shuffle, ds::Shuffle{0});
BENCHMARK_CAPTURE(one_stage, shuffle_buffer, ds::ShuffleBuffer{0, 10'000});
BENCHMARK(shuffle_by_hand);
BENCHMARK(first_batch_after_seek)->Unit(benchmark::kMicrosecond);
// NOLINTEND(bugprone-throwing-static-initialization)
