#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include <ddpstream/core.hpp>

// The reference job's shape, in a vector: users with histories of all lengths, and 15 features.

namespace ds = ddpstream;

constexpr int window_days = 14;
constexpr int batch_size = 512;

struct Day {
  std::array<float, 15> features{};
  std::int32_t user = 0;
};

using Input = std::array<std::array<float, 15>, window_days>;

/// The same code for every variant, so that only the way to the windows is compared.
[[gnu::noinline]] inline Input copy_window(const Day* rows) {
  Input input;  // NOLINT(*-member-init): written below
  for (auto& features : input) features = rows++->features;
  return input;
}

inline const std::vector<Day>& histories() {
  static const std::vector<Day> rows = [] {
    std::vector<Day> made;
    ds::Random random{0};
    for (std::int32_t user = 0; made.size() < 1'000'000; ++user) {
      const auto days = static_cast<std::size_t>(1 + random.below(200));
      made.insert(made.end(), days, Day{.features = {static_cast<float>(user)}, .user = user});
    }
    return made;
  }();
  return rows;
}

inline const auto& history_windows() {
  static const auto windows =
      histories() | ds::GroupBy{&Day::user} | ds::SlidingWindow<window_days>{};
  return windows;
}
