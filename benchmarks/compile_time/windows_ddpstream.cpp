#include <vector>

#include <ddpstream/ddpstream.hpp>

namespace ds = ddpstream;

struct Row {
  int user;
  int day;
};

int main(int argc, char** /*argv*/) {
  const std::vector rows(1000, Row{.user = argc, .day = argc});
  const auto pipeline = rows | ds::GroupBy{&Row::user}.order_by(&Row::day) |
                        ds::SlidingWindow<14>{} | ds::Shuffle{1} | ds::RankShard<>{} | ds::Batch{8};
  int sum = 0;
  for (const auto& batch : pipeline.epoch(0)) sum += batch.front().target().day;
  return sum;
}
