#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "ddpstream/io/cache.hpp"
#include "ddpstream/table/detail/decode/varlen_reader.hpp"
#include "ddpstream/table/detail/index/budget.hpp"

// Builds a dictionary for each categorical column, in order of first occurrence. Rows store
// dictionary indices, so they do not depend on any split or vocabulary.
namespace ddpstream::detail {

/// Adds the values of a column of a chunk, or the elements of its lists.
inline void add_categories(const Dataset& dataset, const Chunk& chunk, const Field& field,
                           KeyTable& seen) {
  std::string buffer;
  const auto add = [&](const Cell& cell) {
    if (const auto value = entry_for(cell, field, buffer); !value.empty()) seen.add(value);
  };
  if (field.leaf < 0) return for_each_cell(dataset, chunk, field, add);
  dataset.file_of(chunk).read(chunk.row_group, {field.leaf}, [&](RowGroup& group) {
    if (field.type.element != ValueKind::other) {
      VarLenReader lists{group, field, Roles::VarLen::Kind::codes, add};
      std::string cell;
      for (Index row = 0; row < chunk.rows; ++row) lists.read({&cell, 1});
      return;
    }
    ColumnReader column{&group, field};
    for (Index left = chunk.rows; left > 0; left -= tile_rows) {
      if (has_integer_categories(column)) {
        const IntegerTile tile{column, std::min(left, tile_rows)};
        seen.add_each(tile.count, tile);
      } else {
        map_categories(
            column, std::min(left, tile_rows),
            [&](Index /*row*/, const Cell& cell) { return add(cell), Index{0}; },
            [](Index /*row*/, Index /*none*/) {});
      }
    }
  });
}

/// Of the chunks that are read at a time, the first goes straight into the result.
inline KeyTable scan_categories(const Dataset& dataset, std::size_t column, Index threads) {
  KeyTable all = KeyTable::of_texts();
  const std::span chunks{dataset.chunks()};
  ProgressMeter meter{"finding the categories of " + dataset.location(), length(chunks)};
  for (std::size_t done = 0; done < chunks.size(); done += to_size(threads)) {
    std::vector seen(std::min(chunks.size() - done, to_size(threads)), KeyTable::of_texts());
    parallel_for(seen.size(), threads, [&](std::size_t i) {
      const Chunk& chunk = chunks[done + i];
      add_categories(dataset, chunk, dataset.fields(chunk).coded[column], i == 0 ? all : seen[i]);
      meter.advance();
    });
    for (const KeyTable& some : seen)
      all.add_each(some.keys().size(), [&](std::size_t i) { return some.keys()[i]; });
    if (length(all.keys()) > Roles::most_codes) {
      fail({dataset.location(), ": column \"", dataset.roles().dictionaries()[column],
            "\" has more than ", Roles::most_codes, " different values; ",
            column < dataset.roles().coded.size() ? "name it as hashed" : "store it as integers"});
    }
  }
  return all;
}

/// With a `cache`, each column is scanned only once across runs.
inline std::vector<KeyTable> make_dictionaries(const Dataset& dataset, const Budget& budget,
                                               const Cache* cache) {
  std::vector dictionaries(dataset.dictionaries().size(), KeyTable::of_texts());
  const std::vector<Index>& buckets = dataset.roles().buckets;
  std::vector<std::size_t> columns;
  for (std::size_t column = 0; column < dictionaries.size(); ++column) {
    if (column >= buckets.size() || buckets[column] == 0) columns.push_back(column);
  }
  // Asking for the threads reads the footers, which a rank on a prepared table never does.
  const auto threads = [&] { return budget.threads(budget.bytes() / 2, budget.reader_bytes()); };
  if (cache == nullptr && !columns.empty()) {
    const Index each = std::max<Index>(threads() / length(columns), 1);
    parallel_for(columns.size(), threads(), [&](std::size_t i) {
      dictionaries[columns[i]] = scan_categories(dataset, columns[i], each);
    });
    return dictionaries;
  }
  for (const std::size_t column : columns) {
    KeyList values;
    cache->once(
        join({"categories-", column}),
        [&] { values = scan_categories(dataset, column, threads()).keys(); }, values.bytes,
        values.starts);
    dictionaries[column].add_each(values.size(), [&](std::size_t i) { return values[i]; });
  }
  return dictionaries;
}

}  // namespace ddpstream::detail
