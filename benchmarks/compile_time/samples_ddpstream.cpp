#include <vector>

#include <ddpstream/ddpstream.hpp>

namespace ds = ddpstream;

int main(int argc, char** /*argv*/) {
  const std::vector numbers(1000, argc);
  const auto pipeline = numbers | ds::Filter{[](int n) { return n % 3 != 0; }} |
                        ds::Map{[](int n) { return 2 * n; }} | ds::Take{100} | ds::RankShard<>{} |
                        ds::Batch{8};
  int sum = 0;
  for (const auto& batch : pipeline.epoch(0)) sum += batch.front();
  return sum;
}
