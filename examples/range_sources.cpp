// Standard ranges as sources: a zip of two columns, and a coroutine.
#include <exception>
#include <generator>
#include <iostream>
#include <ranges>
#include <string>
#include <vector>

#include <ddpstream/ddpstream.hpp>

namespace ds = ddpstream;

namespace {

std::generator<std::string> generate_prompts(ds::Index epoch) {
  for (int index = 0; index < 5; ++index)
    co_yield "epoch " + std::to_string(epoch) + " prompt " + std::to_string(index);
}

void print_zipped_batches() {
  const std::vector features{0.5F, 1.5F, 2.5F, 3.5F, 4.5F};
  const std::vector labels{0, 1, 0, 1, 1};
  const auto batches = std::views::zip(features, labels) | ds::Shuffle{42} | ds::RankShard<>{} |
                       ds::Batch{2} | ds::ToArrays{};
  for (const auto& [x, y] : batches.epoch(0)) {
    for (const auto [feature, label] : std::views::zip(x, y))
      std::cout << feature << ' ' << label << '\n';
  }
}

void print_generated_prompts() {
  const auto prompts = ds::from_factory(generate_prompts) | ds::RankShard<>{};
  for (const std::string& prompt : prompts.epoch(1)) std::cout << prompt << '\n';
}

}  // namespace

int main() try {
  print_zipped_batches();
  print_generated_prompts();
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
