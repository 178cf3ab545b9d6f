#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "ddpstream/io/cache.hpp"
#include "ddpstream/table/detail/base/big_array.hpp"
#include "ddpstream/table/detail/index/blocks.hpp"
#include "ddpstream/table/detail/index/dictionaries.hpp"
#include "ddpstream/table/detail/index/index_builder.hpp"
#include "ddpstream/table/detail/index/stored_block.hpp"
#include "ddpstream/table/detail/index/varlen_columns.hpp"

namespace ddpstream::detail {

/// A table's files, groups and blocks: all but its rows, which are kept in one of several ways.
struct IndexedTable {
  explicit IndexedTable(TableSpec spec)
      : dataset{std::move(spec)}, budget{dataset}, cache{dataset.cache()} {
    dataset.set_dictionaries(make_dictionaries(dataset, budget, surely_fits() ? nullptr : &cache));
    index = make_index("index");
    if (has_varlen_columns()) varlen = VarLenColumns{dataset, index, budget, cache};
    blocks = cut_blocks(index, block_rows());
  }

  Dataset dataset;
  Budget budget;
  Cache cache;
  GroupIndex index;
  VarLenColumns varlen;
  std::vector<BlockSpan> blocks;

  [[nodiscard]] bool has_varlen_columns() const { return !dataset.roles().varlen.empty(); }

  /// Leaves out the rows whose bits are set, and indexes those that are left.
  void supersede(std::vector<std::uint64_t> bits) {
    dataset.supersede(std::move(bits));
    index = make_index("index-without-repeats");
    blocks = cut_blocks(index, block_rows());
  }

  /// A table that surely fits in its budget is quick to index, and is never cached.
  [[nodiscard]] bool surely_fits() const {
    return !dataset.is_prepared() &&
           Rows::bytes(dataset.rows(), dataset.width()) + budget.reader_bytes() <= budget.bytes();
  }

  /// Shuffled orders depend on this, so the formula must not change.
  [[nodiscard]] Index block_rows() const {
    const Index chosen = dataset.options().block_rows;
    const Index row =
        (4 * (dataset.width() + 1)) + (varlen.bytes(0, index.groups()) / index.rows());
    return chosen > 0 ? chosen : std::max<Index>(1, (Index{8} << 20) / row);
  }

  /// In memory, a block is its rows and then its lists and texts.
  [[nodiscard]] Index row_bytes_of(const BlockSpan& block) const {
    return Rows::bytes(block.rows, dataset.width());
  }
  [[nodiscard]] Index bytes_of(const BlockSpan& block) const {
    return row_bytes_of(block) + varlen.bytes(block.first_group, block.end_group);
  }
  [[nodiscard]] Index matrix_bytes() const { return Rows::bytes(index.rows(), dataset.width()); }

  [[nodiscard]] const BlockSpan& largest_block() const {
    return *std::ranges::max_element(blocks, {}, &BlockSpan::rows);
  }

  /// How many threads may go through the blocks with one each.
  [[nodiscard]] Index threads_over_blocks() const {
    return std::min(dataset.spec().threads(),
                    budget.threads(budget.bytes() / 2, bytes_of(largest_block())));
  }

  /// A file of the cache that depends on how the blocks are cut.
  [[nodiscard]] CacheFile cached(std::string_view name, const auto& write) const {
    return cache.file(join({name, "-", block_rows()}), write);
  }

  [[nodiscard]] StoredBlock view(const BlockSpan& block, const Rows& rows) const {
    return {index, block, rows};
  }

  /// Decodes the kept rows `[first, first + count)` of a chunk.
  void decode(std::size_t chunk, Index first, Index count, const Rows& out) const {
    Index seen = 0;
    read(chunk, {.values = true}, [&](const Tile& tile) {
      const Index from = std::max(seen, first);
      const Index to = std::min(seen + tile.size, first + count);
      if (from < to) out.from(from - first).copy(tile, from - seen, to - from);
      return (seen += tile.size) < first + count;
    });
    if (seen < first + count) fail_changed(chunk);
  }

  void read(std::size_t chunk, Projection projection, const auto& visit) const {
    if (index.chunk_starts[chunk] == index.chunk_starts[chunk + 1]) return;
    RowReader::read(dataset, dataset.chunks()[chunk], index.time_format, projection, visit);
  }

  /// The last step in making a block, once its rows are in order.
  void fill_nulls(const BlockSpan& block, const Rows& rows) const {
    if (dataset.options().nulls != Nulls::ffill) return;
    for (std::size_t group = block.first_group; group < block.end_group; ++group) {
      const Rows own = rows.from(index.starts[group] - block.first);
      if (!dataset.roles().masked)
        std::replace_if(own.features, own.features + own.width, is_nan, 0.0F);
      own.carry_forward(index.rows_in(group), length(dataset.roles().numbers));
    }
  }

  [[noreturn]] void fail_changed(std::size_t chunk) const {
    fail({dataset.files()[dataset.chunks()[chunk].file].name(),
          ": its rows are not those that were indexed; start again, with an empty cache"});
  }

 private:
  [[nodiscard]] GroupIndex make_index(std::string_view name) const {
    GroupIndex made;
    const auto build = [&] { made = IndexBuilder::of(dataset, budget); };
    if (surely_fits()) {
      build();
    } else {
      std::apply([&](auto&... parts) { cache.once(name, build, parts...); }, made.stored());
    }
    made.zone = dataset.zone();
    return made;
  }
};

}  // namespace ddpstream::detail
