// tests/python/test_text.py has the formats, and what can be wrong with them.
#include <fstream>

#include <ddpstream/corpus.hpp>

#include "table/write_parquet.hpp"

TEST_CASE("corpus: flat tokens and a list column pack into the same rows") {
  const TemporaryFolder folder;
  std::ofstream{folder / "a.bin"} << "\1\2\11\3\11\4\5\6\7\11";
  write_parquet(folder / "a.parquet",
                {{"ids", arrow::list(arrow::int32()), "[[1, 2, 9], [3, 9], [4, 5, 6, 7, 9]]"}});
  const auto flat_file =
      ds::tokens(folder / "a.bin", {.eos = 9, .token_bytes = 1, .cache = folder / "cache"});
  const auto column = ds::tokens(ds::parquet(folder / "a.parquet"), "ids");
  const std::vector<ds::PackedRow> rows{
      {{4, 5, 6, 7}, {4}}, {{1, 2, 9, 9}, {3, 1}}, {{3, 9, 0, 0}, {2}}};
  CHECK(samples_of(flat_file | ds::Pack{4}) == rows);
  CHECK(samples_of(column | ds::Pack{4}) == rows);
  CHECK(sorted(samples_of(ds::Mix{flat_file | ds::Pack{4}, column | ds::Pack{4}})) ==
        sorted(rows + rows));
}

TEST_CASE("corpus: lines") {
  const TemporaryFolder folder;
  std::ofstream{folder / "a.txt"} << "one\r\n\n two";
  CHECK(samples_of(ds::lines(folder / "*.txt", {.cache = folder / "cache"})) ==
        std::vector<std::string>{"one", " two"});
}

TEST_CASE("corpus: a file that shrinks within an epoch is an error that names it") {
  const TemporaryFolder folder;
  const std::string path = folder / "shrinks.txt";
  std::ofstream{path} << std::string(50'000, 'a') << '\n' << std::string(50'000, 'b') << '\n';
  auto epoch = (ds::lines(path, {.cache = folder / "cache"}) | alone() | ds::Batch{1}).epoch(0);
  CHECK(epoch.begin()->size() == 1);
  std::filesystem::resize_file(path, 1);
  CHECK_FAILS(drain(epoch), "shrinks.txt: the file has changed");
}

TEST_CASE("cache: where locks do not reach across machines, their drafts stay apart") {
  const TemporaryFolder folder;
  // Each machine sees a lock file of its own, and the same entry.
  ds::detail::CacheFolder here{folder / "here", std::nullopt};
  ds::detail::CacheFolder there{folder / "there", std::nullopt};
  const std::filesystem::path entry = here.enter("1", "");
  std::filesystem::create_directories(there.root());
  std::filesystem::create_directory_symlink(entry, there.root() / "1");

  const auto abandoned = entry / "0.numbers.1-2.partial";
  std::ofstream{abandoned} << "of a killed job";
  int first = 0;
  int second = 0;
  const auto make_meanwhile = [&] {
    first = 1;
    ds::detail::Cache{there, 1, 0}.once("numbers", [&] { second = 2; }, second);
  };
  ds::detail::Cache{here, 1, 0}.once("numbers", make_meanwhile, first);
  CHECK(first == 2);  // The one that was whole first stands.
  CHECK(second == 2);
  for (const auto& file : std::filesystem::directory_iterator{entry})
    CHECK(file.path().extension() != ".partial");
}
