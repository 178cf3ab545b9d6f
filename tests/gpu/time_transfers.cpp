// Times three epochs of the reference job on a device, as benchmarks/time_transfers.py does.
// Usage: time-transfers DATA DEVICE preloaded|ToDevice|CutOnDevice MATRIX_SIZE
#include <chrono>
#include <exception>
#include <iostream>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <ATen/ops/mm.h>
#include <ATen/ops/ones.h>

#include <ddpstream/ddpstream.hpp>

namespace ds = ddpstream;

namespace {

/// Each step squares `matrix`, unless that is empty, and adds the result to the batch's sum.
void time_epochs(const auto& open_epoch, const at::Tensor& matrix) {
  using Clock = std::chrono::steady_clock;
  at::Tensor total = at::ones({}, matrix.options());
  for (int epoch = 0; epoch < 3; ++epoch) {
    const auto start_time = Clock::now();
    ds::Index sample_count = 0;
    for (const auto& batch : open_epoch(epoch)) {
      sample_count += batch.x.size(0);
      if (matrix.numel() > 0) total += at::mm(matrix, matrix)[0][0] + batch.x.sum();
    }
    static_cast<void>(total.item());  // Synchronises with the device.
    const std::chrono::duration<double> elapsed = Clock::now() - start_time;
    std::cout << R"({"seconds": )" << elapsed.count() << R"(, "samples": )" << sample_count
              << "}\n";
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 5) return 2;
  const at::Device device{argv[2]};
  const std::string_view method = argv[3];
  const ds::Index matrix_size = std::stol(argv[4]);
  const at::Tensor matrix = at::ones({matrix_size, matrix_size}, device);
  const auto batches =
      ds::parquet(argv[1], {.label = "cqr", .drop = {"id", "userid", "next_date_trans"}}) |
      ds::GroupBy{"idd"}.order_by("date_trans") | ds::SlidingWindow<14>{} | ds::Shuffle{0} |
      ds::RankShard<>{} | ds::Batch{512} | ds::WorkerShard<2>{};
  const auto copied = batches | ds::ToTensor{} | ds::ToDevice{device};
  if (method == "ToDevice") {
    time_epochs([&](int epoch) { return copied.epoch(epoch); }, matrix);
  } else if (method == "CutOnDevice") {
    const auto cut = batches | ds::CutOnDevice{device};
    time_epochs([&](int epoch) { return cut.epoch(epoch); }, matrix);
  } else {
    std::vector<decltype(copied.epoch(0))::Step> preloaded;
    for (const auto& batch : copied.epoch(0)) preloaded.push_back(batch);
    time_epochs([&](int /*epoch*/) { return std::span{preloaded}; }, matrix);
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
