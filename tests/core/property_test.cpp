// Random pipelines against references that are too naive to share a fault with them.

#include <rapidcheck.h>

#include "environment.hpp"
#include "support.hpp"

namespace {

/// Sizes are drawn evenly from the whole range at every stage of a run.
int draw(int least, int most) { return *rc::gen::resize(100, rc::gen::inRange(least, most + 1)); }
bool coin() { return draw(0, 1) == 1; }
int draw_size(int most) { return draw(0, 4) == 0 ? draw(0, 1) : draw(0, most); }

/// RapidCheck takes its settings from the environment, once.
void check_property(const auto& property) {
  const ScopedVariables settings{{{"RC_PARAMS", "seed=1 max_success=300"}}};
  CHECK(rc::check(property));
}

std::vector<Row> draw_rows() {
  std::vector<Row> rows(static_cast<std::size_t>(draw_size(120)));
  const int ids = draw(1, 6);
  for (int number = 0; Row& row : rows)
    row = {.id = draw(1, ids), .day = draw(1, 40), .value = number++};
  return rows;
}

struct Shape {
  int length = draw(1, 4);
  int stride = draw(1, 3);
  int horizon = draw(0, 2);
  int targets = draw(1, 2);
  int gap = coin() ? draw(2, 8) : 40;

  [[nodiscard]] auto stage() const {
    return ds::SlidingWindow<>{length}.stride(stride).horizon(horizon).targets(targets).max_gap(
        gap);
  }
};

/// A window as the values of its rows and then of its targets.
const auto spell = [](const auto& window) {
  Ints values;
  for (const Row& row : window) values.push_back(row.value);
  for (const Row& row : window.targets()) values.push_back(row.value);
  return values;
};

Batches naive_windows(const std::vector<Row>& rows, const Shape& shape) {
  Ints ids;
  for (const Row& row : rows) {
    if (!std::ranges::contains(ids, row.id)) ids.push_back(row.id);
  }
  Batches pieces;
  for (const int id : ids) {
    for (int day = 1, previous = -100; day <= 40; ++day) {
      for (const Row& row : rows) {
        if (row.id != id || row.day != day) continue;
        if (day - std::exchange(previous, day) > shape.gap) pieces.emplace_back();
        pieces.back().push_back(row.value);
      }
    }
  }
  Batches windows;
  for (const Ints& piece : pieces) {
    const int label = shape.length - 1 + shape.horizon;
    for (int i = 0; i + label + shape.targets <= std::ssize(piece); i += shape.stride) {
      const auto at = piece.begin() + i;
      windows.push_back(Ints(at, at + shape.length) + Ints(at + label, at + label + shape.targets));
    }
  }
  return windows;
}

/// One rank's batches of `order` from `position` on.
Batches naive_batches(const Ints& order, int position, int batch, int rank, int world, bool drop) {
  Batches batches;
  for (int left = static_cast<int>(order.size()) - position; left >= (drop ? batch : 1);) {
    int take = std::min(left, batch);
    if (!drop && left > batch && 2 * left < 3 * batch) take = (left + 1) / 2;
    batches.emplace_back();
    for (left -= take; take-- > 0; ++position) {
      if (position % world == rank)
        batches.back().push_back(order.at(static_cast<std::size_t>(position)));
    }
  }
  return batches;
}

/// What `workers` give when each expands its elements, round by round and in turn.
Ints naive_merge(const Batches& expansions, std::size_t workers) {
  Ints merged;
  for (std::size_t round = 0; round < expansions.size(); round += workers) {
    for (std::size_t k = 0; k < 10; ++k) {
      for (std::size_t i = round; i < std::min(round + workers, expansions.size()); ++i) {
        if (k < expansions[i].size()) merged.push_back(expansions[i][k]);
      }
    }
  }
  return merged;
}

}  // namespace

TEST_CASE(
    "property: an indexed pipeline cuts one order into steps, and resumes at any world size") {
  check_property([] {
    const int size = draw_size(200);
    const int limit = coin() ? draw(0, 200) : size;
    const auto source = count_to(size) | ds::Shuffle{draw(0, 99)} | ds::Take{limit} |
                        ds::Map{[](int n) { return 3 * n; }};
    const int epoch = draw(0, 3);
    const Ints order = samples_of(source, epoch);
    RC_ASSERT(std::ssize(order) == std::min(size, limit));
    const Ints ascending = sorted(order);
    RC_ASSERT(std::ranges::adjacent_find(ascending) == ascending.end());

    ds::Position position{.epoch = epoch};
    for (int leg = 0; leg < 2; ++leg) {
      const int world = draw(1, 17);
      const bool global = coin();
      const int batch = draw(1, global ? 30 : 5);
      const int step = global ? batch : batch * world;
      const bool drop = coin() && std::ssize(order) - position.consumed >= step;
      const auto batching = global ? ds::Batch::global(batch) : ds::Batch{batch};
      const int stop = draw(0, 6);
      const ds::Position start = position;
      for (int rank = 0; rank < world; ++rank) {
        auto steps = (source | as_rank(rank, world) | (drop ? batching.drop_last() : batching) |
                      ds::WorkerShard<>{draw(1, 5)})
                         .resume(start);
        Batches batches;
        for (const Ints& samples : steps) {
          batches.push_back(samples);
          if (std::ssize(batches) <= stop) position = steps.position();
        }
        const auto consumed = static_cast<int>(start.consumed);
        RC_ASSERT(batches == naive_batches(order, consumed, step, rank, world, drop));
        RC_ASSERT(steps.total_steps() == std::ssize(batches));
        RC_ASSERT(steps.samples() + steps.dropped() ==
                  std::ssize(flat(naive_batches(order, consumed, step, rank, world, false))));
      }
    }
  });
}

TEST_CASE("property: a stream is dealt to ranks and workers in turn") {
  check_property([] {
    const Ints numbers = count_to(draw_size(150));
    const int world = draw(1, 17);
    const int workers = draw(1, 5);
    const int modulus = draw(1, 6);
    const auto batch = static_cast<std::size_t>(draw(1, 7));
    const auto keep = [&](int n) { return n % modulus != 1; };
    const auto expand = [](int n) {
      Ints parts = count_to(n * n % 7);
      for (int& part : parts) part += 10 * n;
      return parts;
    };
    for (int rank = 0; rank < world; ++rank) {
      Batches expansions;
      for (const int n : numbers) {
        if (n % world == rank) expansions.push_back(keep(n) ? expand(n) : Ints{});
      }
      Batches expected;
      for (const int sample : naive_merge(expansions, static_cast<std::size_t>(workers))) {
        if (expected.empty() || expected.back().size() == batch) expected.emplace_back();
        expected.back().push_back(sample);
      }
      const auto run = [&](auto source) {
        return drain((std::move(source) | as_rank(rank, world) |
                      ds::WorkerShard<>{workers}.prefetch(draw(1, 4)) | ds::Filter{keep} |
                      ds::FlatMap{expand} | ds::Batch{batch})
                         .epoch(0));
      };
      RC_ASSERT(run(numbers) == expected);
      RC_ASSERT(run(OneShot{numbers}) == expected);
    }
  });
}

TEST_CASE("property: windows are the same however the rows are sharded") {
  check_property([] {
    const std::vector<Row> rows = draw_rows();
    const Shape shape;
    const Batches expected = naive_windows(rows, shape);
    const auto indexed = rows | by_user() | shape.stage() | ds::Map{spell};
    if (expected.empty() && !rows.empty()) {
      RC_ASSERT_THROWS_AS(samples_of(indexed), ds::Error);
    } else {
      RC_ASSERT(samples_of(indexed) == expected);
    }

    const int world = draw(1, 17);
    Batches streamed;
    for (int rank = 0; rank < world; ++rank) {
      const auto pipeline = OneShot{rows} |
                            ds::RankShard{ds::Shard{rank, world}, ds::ByKey{&Row::id}} | by_user() |
                            shape.stage() | ds::WorkerShard<>{draw(1, 5)} | ds::Map{spell} |
                            ds::ShuffleBuffer{1, draw(1, 9)};
      streamed = streamed + drain(pipeline.epoch(0));
    }
    RC_ASSERT(sorted(streamed) == sorted(expected));
  });
}
