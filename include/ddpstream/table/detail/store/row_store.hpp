#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <ranges>
#include <string>

#include "ddpstream/io/cache_file.hpp"
#include "ddpstream/table/detail/index/stored_block.hpp"
#include "ddpstream/table/detail/spec/table_spec.hpp"

namespace ddpstream::detail {

class BlockSource;
struct IndexedTable;

/// A table's rows. It keeps them in memory if they fit the budget, and pages them if not. Either
/// way they are the same rows in the same blocks.
class RowStore {  // NOLINT(*-special-member-functions): its mutex holds it in place
 public:
  explicit RowStore(TableSpec spec);

  ~RowStore();

  [[nodiscard]] const IndexedTable& table() const { return *table_; }
  [[nodiscard]] bool is_resident() const;
  [[nodiscard]] Index blocks() const;

  [[nodiscard]] Shared<const StoredBlock> load(Index block) const;
  /// A block of which only the times and labels may be used.
  [[nodiscard]] Shared<const StoredBlock> load_metadata(Index block) const;

  /// The lists and texts of a loaded group, or null if they follow the rows of its block.
  [[nodiscard]] const char* mapped_cells(std::size_t group) const {
    return cells_.empty() ? nullptr : cells_[group];
  }

  /// The data checks' findings, and how many rows repeat another. The first call may regroup the
  /// rows, and fills a prepared table.
  struct Checks {
    Findings findings;
    Index repeats = 0;
  };
  [[nodiscard]] const Checks& checks() const;

  /// Throws if there is a finding that is not allowed.
  void require_clean() const;

  /// Calls `pass()`, which reads the blocks and fills `parts`. For a paged table the result is
  /// cached under `name`, which must cover all that it depends on. One rank then makes it for all.
  void cache_pass(std::string_view kind, const std::optional<std::string>& name, const auto& pass,
                  auto&... parts) const {
    if (!name || is_resident()) return pass();
    const auto write = [&](CacheFile& file) {
      pass();
      file.append(parts...);
    };
    derived(join({kind, "-", hash_key(*name) >> 1U}), write).load(0, parts...);
  }

  void prefetch(Index block) const;

  /// Refuses a budget that cannot hold `held` blocks at a time.
  void require_budget(Index held) const;

  /// Only while the result lives may threads be loading blocks ahead.
  [[nodiscard]] Owner begin_pass(Index held) const;

  /// Changes with the data, the options and the blocks, and not with where the files are.
  [[nodiscard]] std::uint64_t fingerprint() const;

  /// The `TableSpec::files` with which another process opens the very same table, or fails.
  [[nodiscard]] const std::vector<SourceFile>& listing() const;

 private:
  /// Made on first use, so that what is wrong with a pipeline shows before any regrouping.
  BlockSource& source() const;

  [[nodiscard]] Repeated repeated() const;
  [[nodiscard]] CacheFile derived(std::string_view name,
                                  const std::function<void(CacheFile&)>& write) const;

  [[noreturn]] void fail_too_small(Index least, Index held) const;

  std::unique_ptr<const IndexedTable> table_;
  Index resident_bytes_;
  mutable std::mutex mutex_;
  mutable std::atomic<bool> made_ = false;
  mutable std::unique_ptr<BlockSource> source_;
  mutable Mapping varlen_;
  mutable std::vector<const char*> cells_;
  mutable std::mutex checks_mutex_;
  mutable std::optional<Checks> checks_;
  mutable std::atomic<bool> is_clean_ = false;
};

}  // namespace ddpstream::detail

#ifndef DDPSTREAM_COMPILED
#include "ddpstream/table/detail/store/impl/row_store.hpp"
#endif
