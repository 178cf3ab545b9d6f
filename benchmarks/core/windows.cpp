// Batches of copied windows from a vector: by ddpstream, by hand and by std::views. One long copy
// of a batch, within the processor's cache, is the limit.
#include <algorithm>
#include <cstring>
#include <ranges>
#include <span>
#include <vector>

#include <benchmark/benchmark.h>

#include "allocations/count.hpp"
#include "histories.hpp"

namespace {

/// Takes whole batches, or makes them from single windows.
class Sink {
 public:
  void take(std::span<Input> batch) {
    benchmark::DoNotOptimize(batch.data());
    benchmark::ClobberMemory();
    windows_ += std::ssize(batch);
  }

  void add(const Day* rows) {
    new (&batch_[filled_++]) Input(copy_window(rows));  // In place, with no second copy
    if (filled_ == batch_size) finish();
  }

  void finish() { take({batch_.data(), std::exchange(filled_, 0)}); }

  [[nodiscard]] std::int64_t windows() const { return windows_; }

 private:
  std::vector<Input> batch_{batch_size};
  std::size_t filled_ = 0;
  std::int64_t windows_ = 0;
};

/// The rows of each user. Like `GroupBy`'s, they are found once for all epochs.
std::vector<std::span<const Day>> users() {
  std::vector<std::span<const Day>> groups;
  for (auto first = histories().begin(); first != histories().end();
       first += std::ssize(groups.back())) {
    const auto differs = [&](const Day& row) { return row.user != first->user; };
    groups.emplace_back(first, std::find_if(first, histories().end(), differs));
  }
  return groups;
}

void time_epochs(benchmark::State& state, const auto& epoch) {
  Sink sink;
  const std::int64_t before = allocations();
  for ([[maybe_unused]] const auto iteration : state) {
    epoch(sink);
    sink.finish();
  }
  state.SetItemsProcessed(sink.windows());
  state.counters["allocations_per_batch"] = static_cast<double>(allocations() - before) *
                                            batch_size / static_cast<double>(sink.windows());
}

void windows_by_hand(benchmark::State& state) {
  time_epochs(state, [groups = users(), world = state.range(0)](Sink& sink) {
    std::int64_t first = 0;  // This rank's next window, counted from the group's start.
    for (const std::span<const Day> rows : groups) {
      const std::int64_t count = std::max<std::int64_t>(0, std::ssize(rows) - window_days);
      for (; first < count; first += world) sink.add(rows.data() + first);
      first -= count;
    }
  });
}

void windows_by_views(benchmark::State& state) {
  time_epochs(state, [groups = users(), world = state.range(0)](Sink& sink) {
    const auto starts = [](std::span<const Day> rows) {
      return rows.first(rows.size() - std::min<std::size_t>(rows.size(), window_days));
    };
    std::int64_t turn = 0;
    const auto is_mine = [&](const Day& /*row*/) { return turn++ % world == 0; };
    for (const Day& row :
         groups | std::views::transform(starts) | std::views::join | std::views::filter(is_mine)) {
      sink.add(&row);
    }
  });
}

auto batches_of(const auto& samples, const benchmark::State& state) {
  auto batches = samples | ds::RankShard{ds::Shard{0, state.range(0)}} | ds::Batch{batch_size};
  benchmark::DoNotOptimize(batches.steps());
  return batches;
}

void time_pipeline(benchmark::State& state, const auto& windows) {
  const auto copy = [](const auto& rows) { return copy_window(rows.begin()); };
  time_epochs(state, [batches = batches_of(windows | ds::Map{copy}, state)](Sink& sink) {
    for (auto& batch : batches.epoch(0)) sink.take(batch);
  });
}

void windows_by_ddpstream(benchmark::State& state) { time_pipeline(state, history_windows()); }

/// The batches hold `Window`s, and the consumer copies.
void windows_copied_after_batch(benchmark::State& state) {
  time_epochs(state, [batches = batches_of(history_windows(), state)](Sink& sink) {
    for (const auto& batch : batches.epoch(0)) {
      for (const auto& rows : batch) sink.add(rows.begin());
    }
  });
}

void shuffled_windows_by_ddpstream(benchmark::State& state) {
  time_pipeline(state, history_windows() | ds::Shuffle{0});
}

void shuffled_windows_by_hand(benchmark::State& state) {
  std::vector<const Day*> starts;
  for (const std::span<const Day> rows : users()) {
    for (std::size_t i = 0; i + window_days < rows.size(); ++i) starts.push_back(&rows[i]);
  }
  ds::Random random{0};
  time_epochs(state, [&, world = static_cast<std::size_t>(state.range(0))](Sink& sink) {
    std::ranges::shuffle(starts, random);
    for (std::size_t i = 0; i < starts.size(); i += world) sink.add(starts[i]);
  });
}

void copy_rate(benchmark::State& state) {
  const std::vector<Input> from(batch_size);
  std::vector<Input> to(batch_size);
  for ([[maybe_unused]] const auto iteration : state) {
    std::memcpy(to.data(), from.data(), batch_size * sizeof(Input));
    benchmark::DoNotOptimize(to.data());
    benchmark::ClobberMemory();
  }
  state.SetItemsProcessed(state.iterations() * batch_size);
}

/// The time is one rank's, and so is the count of windows. The views and the shuffle by hand still
/// go through those of all ranks.
void worlds(benchmark::Benchmark* family) {
  family->ArgName("world")->Arg(1)->Arg(8)->Arg(1024)->Unit(benchmark::kMicrosecond);
}

}  // namespace

BENCHMARK(windows_by_ddpstream)->Apply(worlds);
BENCHMARK(windows_copied_after_batch)->Apply(worlds);
BENCHMARK(windows_by_hand)->Apply(worlds);
BENCHMARK(windows_by_views)->Apply(worlds);
BENCHMARK(shuffled_windows_by_ddpstream)->Apply(worlds);
BENCHMARK(shuffled_windows_by_hand)->Apply(worlds);
BENCHMARK(copy_rate);
