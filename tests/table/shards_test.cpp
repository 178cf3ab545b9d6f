// tests/python/test_shards.py has the formats, and what can be wrong with them.
#include <fstream>

#include <arrow/io/compressed.h>
#include <arrow/io/file.h>
#include <arrow/scalar.h>

#include <ddpstream/corpus.hpp>

#include "contract.hpp"
#include "table/write_parquet.hpp"
#include "tar_bytes.hpp"

namespace {

void write_gzip(const std::string& path, const std::string& bytes) {
  const auto codec = *arrow::util::Codec::Create(arrow::Compression::GZIP);
  const auto out = *arrow::io::CompressedOutputStream::Make(
      codec.get(), *arrow::io::FileOutputStream::Open(path));
  REQUIRE(out->Write(bytes).ok());
  REQUIRE(out->Close().ok());
}

/// Writes the numbers below 40 in each format, as shards of 23, 0, 2 and 15.
void write_shards(const TemporaryFolder& folder) {
  int number = 0;
  for (int shard = 0; const int count : {23, 0, 2, 15}) {
    std::string archive;
    std::string text;
    std::string json;
    for (const int end = number + count; number < end; ++number) {
      const std::string digits = std::to_string(number);
      archive +=
          tar_member(digits + ".cls", digits) + tar_member(digits + ".JPG", std::string(4000, 'x'));
      text += digits + "\n";
      json += (json.empty() ? "{\"n\": " : ", {\"n\": ") + digits + "}";
    }
    const std::string stem = folder / std::to_string(shard++);
    std::ofstream{stem + ".tar"} << archive << tar_end();
    write_gzip(stem + ".tgz", archive + tar_end());
    write_gzip(stem + ".txt.gz", text);
    write_parquet(stem + ".parquet",
                  {{"s", arrow::struct_({arrow::field("n", arrow::int32())}), "[" + json + "]"}},
                  4);
  }
}

Ints number_in_tar(const ds::TarSample& sample) {
  CHECK(sample["jpg"].size() == 4000);
  return {std::stoi(sample["cls"])};
}

Ints number_in_row(const ds::ParquetRow& row) {
  return {std::stoi(dynamic_cast<const arrow::StructScalar&>(*row["s"]).value[0]->ToString())};
}

}  // namespace

TEST_CASE(
    "shards: every source keeps the contract, on a disk and through a filesystem of Arrow's") {
  const TemporaryFolder folder;
  write_shards(folder);
  const auto check = [](const auto& numbers) {
    CHECK(flat(samples_of(numbers)) == count_to(40));
    CHECK(check_indexed_contract(numbers | ds::Shuffle{1}.lanes(4)) == count_to(40));
  };
  const std::string cache = folder / "cache";
  for (const std::string& root : {folder / "", "file://" + (folder / "")}) {
    for (const char* pattern : {"{0..3}.tar", "*.tgz"})
      check(ds::tar(root + pattern, {.cache = cache}) | ds::Map{number_in_tar});
    check(ds::lines(root + "*.gz", {.cache = cache}) |
          ds::Map{[](const std::string& line) { return Ints{std::stoi(line)}; }});
    check(ds::parquet_rows(root + "*.parquet", {"s"}, {.cache = cache}) | ds::Map{number_in_row});
  }
}

TEST_CASE("shards: sizes are counted once, and again for another version") {
  const TemporaryFolder folder;
  std::ofstream{folder / "a"} << "xyz";
  int loads = 0;
  const auto load = [&](const std::string& path) { return ++loads, ds::detail::read_file(path); };
  for (const char* version : {"1", "1", "2"})
    CHECK(ds::shard_sizes(folder / "a", load, version, {.cache = folder / "cache"}) ==
          std::vector<ds::Index>{3});
  CHECK(loads == 2);
}
