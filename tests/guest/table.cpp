// Batches from a table, with Arrow alone. It prints the shape of the first.
#include <iostream>

#include <ddpstream/ddpstream.hpp>

namespace ds = ddpstream;

int main(int argc, char** argv) try {
  if (argc != 2) throw ds::Error{"usage: table FILE"};
  const auto batches = ds::parquet(argv[1], {.label = "y"}) | ds::GroupBy{"id"}.order_by("day") |
                       ds::SlidingWindow<4>{} | ds::RankShard<>{} | ds::Batch{8} | ds::ToArrays{};
  auto epoch = batches.epoch(0);
  for (const ds::Index extent : epoch.begin()->x.shape()) std::cout << extent << ' ';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
