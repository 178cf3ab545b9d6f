#pragma once

#include <algorithm>
#include <memory>
#include <utility>

#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/table/detail/index/data_checks.hpp"
#include "ddpstream/table/detail/store/paged.hpp"
#include "ddpstream/table/detail/store/repeats.hpp"
#include "ddpstream/table/detail/store/resident.hpp"
#include "ddpstream/table/detail/store/row_store.hpp"  // NOLINT(*-include-cycle)

namespace ddpstream::detail {

/// The least budget in which a table keeps all its rows.
inline Index resident_bytes(const IndexedTable& table) {
  constexpr Index never = std::numeric_limits<Index>::max();
  if (table.dataset.is_prepared()) return never;
  if (table.index.in_order)
    return ResidentInOrder::least_bytes(table) + table.varlen.bytes(0, table.index.groups());
  return table.index.rows() > Placement::most_rows || table.has_varlen_columns()
             ? never
             : ResidentRegrouped::least_bytes(table);
}

DDPSTREAM_INLINE RowStore::RowStore(TableSpec spec)
    : table_{index_table(std::move(spec))}, resident_bytes_{resident_bytes(*table_)} {}

DDPSTREAM_INLINE RowStore::~RowStore() = default;

DDPSTREAM_INLINE bool RowStore::is_resident() const {
  return resident_bytes_ <= table_->budget.bytes();
}

DDPSTREAM_INLINE Index RowStore::blocks() const { return length(table_->blocks); }

DDPSTREAM_INLINE Shared<const StoredBlock> RowStore::load(Index block) const {
  return source().load(to_size(block));
}

DDPSTREAM_INLINE Shared<const StoredBlock> RowStore::load_metadata(Index block) const {
  return source().metadata(to_size(block));
}

DDPSTREAM_INLINE const RowStore::Checks& RowStore::checks() const {
  const std::scoped_lock lock{checks_mutex_};
  if (checks_) return *checks_;
  const Dataset& dataset = table_->dataset;
  if (dataset.is_prepared()) source();
  Checks checks{.findings = dataset.findings(), .repeats = table_->index.counts.repeats};
  if (const Repeated found = dataset.spec().drops_repeats() ? Repeated{} : repeated();
      found.rows > 0) {
    checks.repeats = found.rows;
    if (dataset.options().repeats == Repeats::error)
      checks.findings.push_back({"repeats", repeats_text(*table_, found)});
  }
  add_data_checks(*table_, checks.findings);
  return checks_.emplace(std::move(checks));
}

DDPSTREAM_INLINE void RowStore::require_clean() const {
  if (is_clean_.load(std::memory_order_relaxed)) return;
  refuse_findings(checks().findings, table_->dataset.options().allow);
  is_clean_ = true;
}

/// Rows that are out of order have to be regrouped first, as they would be for any epoch. Where the
/// budget is too small for that, the epoch will say so.
DDPSTREAM_INLINE Repeated RowStore::repeated() const {
  if (!table_->dataset.has_time()) return {};
  if (table_->index.in_order) return table_->index.repeated;
  if (is_resident()) return find_repeats(*table_, source());
  if (PagedBlocks::least_bytes(*table_, 1) > table_->budget.bytes()) return {};
  Repeated found;
  table_->cache.once("repeated", [&] { found = find_repeats(*table_, source()); }, found);
  return found;
}

DDPSTREAM_INLINE CacheFile RowStore::derived(std::string_view name,
                                             const std::function<void(CacheFile&)>& write) const {
  return table_->cache.mappable_file(join({name, "-", table_->block_rows()}), write);
}

DDPSTREAM_INLINE void RowStore::prefetch(Index block) const { source().prefetch(to_size(block)); }

DDPSTREAM_INLINE void RowStore::require_budget(Index held) const {
  if (is_resident()) return;
  const Index least = std::min(resident_bytes_, PagedBlocks::least_bytes(*table_, held));
  if (least > table_->budget.bytes()) fail_too_small(least, held);
}

DDPSTREAM_INLINE Owner RowStore::begin_pass(Index held) const { return source().begin_pass(held); }

DDPSTREAM_INLINE std::uint64_t RowStore::fingerprint() const {
  std::uint64_t state = table_->dataset.fingerprint();
  for (const BlockSpan& block : table_->blocks) state = hash_words(state, block.first);
  return state;
}

DDPSTREAM_INLINE const std::vector<SourceFile>& RowStore::listing() const {
  return table_->dataset.listing();
}

DDPSTREAM_INLINE BlockSource& RowStore::source() const {
  if (made_) return *source_;
  const std::scoped_lock lock{mutex_};
  if (made_) return *source_;
  if (!is_resident()) {
    source_ = std::make_unique<PagedBlocks>(*table_);
  } else if (table_->index.in_order) {
    cells_ = table_->varlen.map(varlen_);
    source_ = std::make_unique<ResidentInOrder>(*table_);
  } else {
    source_ = std::make_unique<ResidentRegrouped>(*table_);
  }
  made_ = true;
  return *source_;
}

DDPSTREAM_INLINE void RowStore::fail_too_small(Index least, Index held) const {
  const BlockSpan& block = table_->largest_block();
  const std::size_t group = table_->index.longest(block.first_group, block.end_group);
  const Index rows = table_->index.rows_in(group);
  fail({table_->dataset.location(), ": a memory budget of ",
        Bytes{table_->budget.bytes()}.to_string(), " is too small; the least is ",
        Bytes{least}.to_string(), ". That depends on the blocks that a pass holds (up to ",
        std::min(held, blocks()), ", the largest of ", Bytes{table_->bytes_of(block)}.to_string(),
        "B), on reading a row group (", Bytes{table_->budget.reader_bytes()}.to_string(),
        "B), and on any regrouping. ", held < 2 ? "A shuffled epoch holds more blocks. " : "",
        rows > table_->block_rows()
            ? join({"A block has whole groups, and the key ",
                    table_->index.keys.decoded(group).to_string(), " has ", rows, " rows"})
            : "A smaller block_rows may lower it"});
}

}  // namespace ddpstream::detail
