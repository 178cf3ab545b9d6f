#include <algorithm>
#include <random>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

namespace views = std::views;

struct Row {
  int user;
  int day;
};

// No view groups or shuffles, so those two stages are the standard algorithms.
int main(int argc, char** /*argv*/) {
  std::vector rows(1000, Row{.user = argc, .day = argc});
  std::ranges::stable_sort(rows, {}, [](const Row& row) { return std::pair{row.user, row.day}; });
  auto slide = views::iota(std::size_t{14}, rows.size()) |
               views::filter([&](std::size_t i) { return rows[i - 14].user == rows[i].user; }) |
               views::transform([&](std::size_t i) { return std::span{&rows[i - 14], 15}; });
  std::vector<std::span<Row>> windows;
  for (const auto window : slide) windows.push_back(window);
  std::ranges::shuffle(windows, std::mt19937{static_cast<unsigned>(argc)});

  int turn = 0;
  int sum = 0;
  std::vector<std::span<Row>> batch;
  for (const auto window : windows | views::filter([&](auto) { return turn++ % argc == 0; })) {
    batch.push_back(window);
    if (batch.size() < 8) continue;
    sum += batch.front().back().day;
    batch.clear();
  }
  return sum;
}
