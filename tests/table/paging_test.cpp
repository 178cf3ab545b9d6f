// The memory and the threads of a table that is six times its budget.
#include <chrono>
#include <fstream>
#include <thread>

#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <arrow/array/builder_primitive.h>

#include "table/write_parquet.hpp"

namespace {

constexpr ds::Index budget = 16 << 20;
constexpr ds::Index slack =
    4 << 20;  // For code that runs for the first time, and the split's index.

/// 400,000 rows of 60 features, in groups of 50.
class LargeTable {
 public:
  static constexpr ds::Index windows_in_all = ds::Index{8000} * 47;

  explicit LargeTable(bool in_order) {
    arrow::Int32Builder ids;
    arrow::Int32Builder days;
    REQUIRE((ids.Reserve(400'000) & days.Reserve(400'000)).ok());
    for (int row = 0; row < 400'000; ++row) {
      ids.UnsafeAppend(in_order ? row / 50 : row % 8000);
      days.UnsafeAppend(in_order ? row % 50 : row / 8000);
    }
    arrow::FieldVector fields{arrow::field("id", arrow::int32()),
                              arrow::field("day", arrow::int32())};
    arrow::ArrayVector arrays{*ids.Finish(), *days.Finish()};
    for (int feature = 0; feature < 60; ++feature) {
      fields.push_back(arrow::field("f" + std::to_string(feature), arrow::int32()));
      arrays.push_back(arrays[1]);
    }
    const auto table = arrow::Table::Make(arrow::schema(fields), arrays);
    const auto file = *arrow::io::FileOutputStream::Open(data_ / "a.parquet");
    REQUIRE(parquet::arrow::WriteTable(*table, arrow::default_memory_pool(), file, 2000).ok());
  }

  [[nodiscard]] auto windows() const {
    return table_groups(
               data_.path(),
               {.memory = budget, .cache = cache_.path(), .block_rows = 2000, .threads = 2}) |
           windows_of_four();
  }

 private:
  TemporaryFolder data_;
  TemporaryFolder cache_;
};

ds::Index status_of(const std::string& name) {
  std::ifstream status{"/proc/self/status"};
  ds::Index value = -1;
  for (std::string word; status >> word;) {
    if (word == name) status >> value;
  }
  return value;
}

/// How far the resident memory of this process rises during `task`.
ds::Index peak_of(const auto& task) {
  arrow::default_memory_pool()->ReleaseUnused();
  malloc_trim(0);
  REQUIRE((std::ofstream{"/proc/self/clear_refs"} << "5" << std::flush).good());
  const ds::Index before = status_of("VmRSS:");
  task();
  return 1024 * (status_of("VmHWM:") - before);
}

/// A thread is still listed for a moment after it has been joined.
bool threads_return_to(ds::Index count) {
  for (int tries = 0; tries < 500 && status_of("Threads:") > count; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds{10});
  }
  return status_of("Threads:") <= count;
}

auto batches_of(const auto& windows) {
  return windows | alone() | ds::Batch{256} | ds::WorkerShard<2>{};
}

ds::Index count_samples(auto epoch) {
  ds::Index samples = 0;
  for (const auto& batch : epoch) samples += std::ssize(batch);
  return samples;
}

template <class Upstream>
struct Untouched : ds::PassThrough<Untouched<Upstream>, Upstream> {
  using Untouched::PassThrough::PassThrough;
};

struct Untouch : ds::Stage {
  template <ds::Indexed Upstream>
  auto open(Upstream upstream, const ds::Context& /*context*/) const {
    return Untouched<Upstream>{std::move(upstream)};
  }
};

}  // namespace

TEST_CASE("paging: the peak of memory is within the budget, wherever a split stands") {
  const ds::SplitByKey split{0.2};
  for (const bool in_order : {true, false}) {
    CAPTURE(in_order);
    const LargeTable table{in_order};
    ds::Index before = 0;
    ds::Index after = 0;
    const auto read = [](const auto& samples) {
      return count_samples(batches_of(samples).epoch(0));
    };
    const auto windows = table.windows();
    REQUIRE(windows.samples() == LargeTable::windows_in_all);  // The index comes on top.
    CHECK(peak_of([&] { before = read(windows | split.train() | ds::Shuffle{1}); }) <
          budget + slack);
    const auto again = table.windows();
    REQUIRE(again.samples() == LargeTable::windows_in_all);
    CHECK(peak_of([&] { after = read(again | ds::Shuffle{1} | split.train()); }) < budget + slack);
    CHECK(before > LargeTable::windows_in_all / 2);
    CHECK(after == before);
  }
}

TEST_CASE("paging: threads run only during an epoch, so a forked child can read its own") {
  const LargeTable table{true};
  const ds::Index threads = status_of("Threads:");
  const auto batches = batches_of(table.windows() | ds::Shuffle{1});
  const auto child_reads_all = [&] {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      _exit(count_samples(batches.epoch(0)) == LargeTable::windows_in_all ? 0 : 1);
    }
    int status = -1;
    return waitpid(child, &status, 0) == child && status == 0;
  };
  CHECK(batches.position_of(0, batches.steps()).consumed == LargeTable::windows_in_all);
  CHECK(threads_return_to(threads));
  CHECK(child_reads_all());

  {
    auto epoch = batches.epoch(0);
    CHECK(epoch.begin()->size() == 256);
    CHECK(batches.steps(1) == epoch.total_steps());
    CHECK(status_of("Threads:") > threads + 2);  // The loaders are still there, beside the workers.
  }
  CHECK(threads_return_to(threads));
  CHECK(child_reads_all());
}

TEST_CASE("paging: a stage of one's own keeps the check of the budget") {
  const LargeTable table{true};
  CHECK_FAILS(batches_of(table.windows() | ds::Shuffle{1}.lanes(64) | Untouch{}).steps(),
              "is too small");
}
