// A user's first program. It prints the steps of rank 1 of 2.
#include <iostream>
#include <ranges>

#include <ddpstream/ddpstream.hpp>

namespace ds = ddpstream;

int main() try {
  const auto batches = std::views::iota(0, 10) | ds::RankShard{ds::Shard{1, 2}} | ds::Batch{3} |
                       ds::WorkerShard<2>{};
  for (const std::vector<int>& batch : batches.epoch(0)) {
    for (const int sample : batch) std::cout << sample << ' ';
    std::cout << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
