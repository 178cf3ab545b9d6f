// A shuffled epoch of each source that is read in place, over 16 shards of 2,000 samples of 2 KB.
#include <fstream>
#include <ranges>
#include <string>
#include <vector>

#include <arrow/builder.h>
#include <arrow/io/compressed.h>
#include <arrow/io/file.h>
#include <arrow/table.h>
#include <benchmark/benchmark.h>
#include <parquet/arrow/writer.h>

#include <ddpstream/corpus.hpp>
#include <ddpstream/table.hpp>

#include "tar_bytes.hpp"
#include "temporary_folder.hpp"

namespace ds = ddpstream;

namespace {

constexpr int shard_count = 16;

std::vector<std::string> texts_of(int shard) {
  ds::Random random{static_cast<std::uint64_t>(shard)};
  std::vector<std::string> texts(2000);
  for (std::string& text : texts) {
    while (text.size() < 2000) text += std::to_string(random.below(1000)) + " ";
  }
  return texts;
}

void write_formats(const std::string& stem, const std::vector<std::string>& texts) {
  std::ofstream archive{stem + ".tar"};
  const auto codec = *arrow::util::Codec::Create(arrow::Compression::ZSTD);
  const auto lines = *arrow::io::CompressedOutputStream::Make(
      codec.get(), *arrow::io::FileOutputStream::Open(stem + ".zst"));
  for (int key = 0; const std::string& text : texts) {
    archive << tar_member(std::to_string(key++) + ".txt", text);
    PARQUET_THROW_NOT_OK(lines->Write(text + "\n"));
  }
  archive << tar_end();
  PARQUET_THROW_NOT_OK(lines->Close());
  arrow::StringBuilder column;
  PARQUET_THROW_NOT_OK(column.AppendValues(texts));
  const auto table =
      arrow::Table::Make(arrow::schema({arrow::field("text", arrow::utf8())}), {*column.Finish()});
  PARQUET_THROW_NOT_OK(
      parquet::arrow::WriteTable(*table, arrow::default_memory_pool(),
                                 *arrow::io::FileOutputStream::Open(stem + ".parquet"), 500));
}

/// `open(folder)` gives the source. The time is that of all threads.
void shard_epoch(benchmark::State& state, const auto& open) {
  const TemporaryFolder folder;
  for (int shard = 0; shard < shard_count; ++shard)
    write_formats(folder / std::to_string(shard), texts_of(shard));
  const auto batches = open(folder) | ds::Shuffle{0} | ds::RankShard<>{} | ds::Batch{256};
  const ds::Index samples = batches.samples();
  for (int epoch = 0; [[maybe_unused]] const auto iteration : state) {
    for (auto& batch : batches.epoch(epoch++)) benchmark::DoNotOptimize(batch);
  }
  state.SetItemsProcessed(state.iterations() * samples);
}

// The budget is less than the data, so that no epoch finds it all in memory.
constexpr auto of_tar = [](const auto& in) {
  return ds::tar(in / "*.tar", {.cache = in / "c", .memory = "40M"});
};
constexpr auto of_lines = [](const auto& in) {
  return ds::lines(in / "*.zst", {.cache = in / "c", .memory = "40M"});
};
constexpr auto of_parquet = [](const auto& in) {
  return ds::parquet_rows(in / "*.parquet", {"text"}, {.memory = "40M", .cache = in / "c"});
};
constexpr auto of_function = [](const auto& /*in*/) {
  return ds::from_shards(std::views::iota(0, 64),
                         [](int shard) { return std::vector<int>(2000, shard); });
};

}  // namespace

BENCHMARK_CAPTURE(shard_epoch, tar, of_tar)->MeasureProcessCPUTime();
BENCHMARK_CAPTURE(shard_epoch, lines_in_zstd, of_lines)->MeasureProcessCPUTime();
BENCHMARK_CAPTURE(shard_epoch, parquet_rows, of_parquet)->MeasureProcessCPUTime();
BENCHMARK_CAPTURE(shard_epoch, from_shards, of_function)->MeasureProcessCPUTime();
