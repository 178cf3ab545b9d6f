// The least that an epoch of `clicks` or `panel` in job_loaders.py can take on two threads. Each
// loop copies samples in a random order from arrays that are encoded, scaled and padded already,
// into one batch that it uses again. The order is made beforehand, and no batch is handed over.

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <random>
#include <span>
#include <thread>
#include <vector>

#include <benchmark/benchmark.h>

namespace {

constexpr std::size_t table_rows = 2'000'000;

/// One array of a table, of which a sample has `rows` consecutive rows.
struct Part {
  std::size_t row_bytes;
  std::size_t rows;
  std::vector<char> values = std::vector<char>(table_rows * row_bytes, 1);
};

void gather(const std::vector<Part>& parts, std::span<const std::size_t> order, std::size_t size) {
  constexpr std::size_t ahead = 16;
  std::vector<char> batch;
  for (std::size_t first = 0; first < order.size(); first += size) {
    const auto step = order.subspan(first, std::min(size, order.size() - first));
    for (const Part& part : parts) {
      const std::size_t bytes = part.row_bytes * part.rows;
      batch.resize(std::max(batch.size(), size * bytes));
      for (std::size_t i = 0; i < step.size(); ++i) {
        const char* later =
            &part.values[step[std::min(i + ahead, step.size() - 1)] * part.row_bytes];
        for (std::size_t at = 0; at < bytes; at += 64) __builtin_prefetch(later + at);
        std::memcpy(&batch[i * bytes], &part.values[step[i] * part.row_bytes], bytes);
      }
      benchmark::DoNotOptimize(batch.data());
      benchmark::ClobberMemory();
    }
  }
}

/// A sample may begin in any but the last `tail` of each 200 rows.
void run(benchmark::State& state, const std::vector<Part>& parts, std::size_t tail,
         std::size_t size) {
  std::vector<std::size_t> order;
  for (std::size_t row = 0; row < table_rows; ++row) {
    if (row % 200 < 200 - tail) order.push_back(row);
  }
  std::ranges::shuffle(order, std::mt19937{std::random_device{}()});
  const std::span<const std::size_t> all{order};
  while (state.KeepRunning()) {
    const std::jthread other{[&] { gather(parts, all.first(all.size() / 2), size); }};
    gather(parts, all.subspan(all.size() / 2), size);
  }
}

/// x, cat, y, and the padded lists with their lengths.
void clicks(benchmark::State& state) {
  run(state, {{32, 1}, {16, 1}, {4, 1}, {88, 1}, {8, 1}}, 0, 4096);
}

/// x, cat, future_x, future_cat, y, and the two parts that are static.
void panel(benchmark::State& state) {
  run(state, {{20, 28}, {8, 28}, {8, 7}, {8, 7}, {4, 7}, {12, 1}, {8, 1}}, 34, 512);
}

BENCHMARK(clicks)->UseRealTime()->Unit(benchmark::kMillisecond);
BENCHMARK(panel)->UseRealTime()->Unit(benchmark::kMillisecond);

}  // namespace
