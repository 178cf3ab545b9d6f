#pragma once

#include <algorithm>
#include <atomic>
#include <cstring>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ddpstream/io/cache.hpp"
#include "ddpstream/table/detail/decode/varlen_reader.hpp"
#include "ddpstream/table/detail/index/blocks.hpp"
#include "ddpstream/table/detail/index/budget.hpp"

namespace ddpstream::detail {

/// The list and text columns of an ungrouped table. They are decoded once into the cache. A
/// table that fits its budget maps that, and any other loads them with their block.
///
/// Each group has one buffer: the offsets of its cells in row-major order, the end offset of the
/// last cell, and then the cells' bytes.
class VarLenColumns {
 public:
  VarLenColumns() = default;

  VarLenColumns(const Dataset& dataset, const GroupIndex& index, const Budget& budget,
                const Cache& cache)
      : file_{cache.file("varlen", [&](CacheFile& file) { write(dataset, index, budget, file); })} {
    file_->load(index.groups(), starts_);
  }

  /// The bytes of the groups `[first, end)`.
  [[nodiscard]] Index bytes(std::size_t first, std::size_t end) const {
    return file_ ? starts_[end] - starts_[first] : 0;
  }

  void read(const BlockSpan& block, std::byte* out) const {
    for (std::size_t group = block.first_group; file_ && group < block.end_group; ++group) {
      file_->read(group, {out + bytes(block.first_group, group), to_size(bytes(group, group + 1))});
    }
  }

  /// Maps all groups' buffers, and returns where each is.
  [[nodiscard]] std::vector<const char*> map(Mapping& mapping) const {
    std::vector<const char*> buffers;
    if (file_) mapping = file_->map();
    while (file_ && buffers.size() + 1 < starts_.size())
      buffers.push_back(file_->find<char>(buffers.size(), mapping));
    return buffers;
  }

  /// The cells of one row, by column.
  struct Cells {
    const char* buffer;
    std::size_t first;

    [[nodiscard]] const char* bounds_of(std::size_t column) const {
      return buffer + ((first + column) * sizeof(std::size_t));
    }

    std::string_view operator[](std::size_t column) const {
      std::array<std::size_t, 2> bounds{};
      std::memcpy(bounds.data(), bounds_of(column), sizeof bounds);
      return {buffer + bounds[0], buffer + bounds[1]};
    }
  };

 private:
  using Decoded = std::vector<std::vector<std::string>>;  // By column, then by row.

  static std::string serialize(const Decoded& cells, std::span<const Index> rows, Index first) {
    std::vector<std::size_t> bounds{((rows.size() * cells.size()) + 1) * sizeof(std::size_t)};
    std::string buffer(bounds.front(), '\0');
    for (const Index row : rows) {
      for (const auto& column : cells)
        bounds.push_back((buffer += column[to_size(row - first)]).size());
    }
    std::memcpy(buffer.data(), bounds.data(), bounds.front());
    return buffer;
  }

  /// Calls `deliver(buffer)` for each group of a chunk.
  static void read_chunk(const Dataset& dataset, const Chunk& chunk, const auto& deliver) {
    std::vector<Index> kept;
    RowReader::read(dataset, chunk, {}, {}, [&](const Tile& tile) {
      kept.insert(kept.end(), tile.rows.begin(), tile.rows.begin() + tile.size);
      return true;
    });
    const std::vector<Field>& fields = dataset.fields(chunk).varlen;
    std::vector<int> leaves;
    for (const Field& field : fields) {
      if (field.leaf >= 0) leaves.push_back(field.leaf);
    }
    dataset.file_of(chunk).read(chunk.row_group, leaves, [&](RowGroup& group) {
      std::vector<VarLenReader> readers;
      readers.reserve(fields.size());
      for (const Field& field : fields)
        readers.emplace_back(group, field, dataset.roles().varlen[readers.size()].kind);
      Decoded cells(fields.size(), std::vector<std::string>(to_size(dataset.plain_group_rows())));
      auto next = kept.begin();
      for (Index row = 0; next != kept.end(); row += dataset.plain_group_rows()) {
        const Index count = std::min(dataset.plain_group_rows(), chunk.rows - row);
        try {
          for (std::size_t i = 0; i < readers.size(); ++i)
            readers[i].read({cells[i].data(), to_size(count)});
        } catch (const BadValue& bad) {
          fail_bad_value(dataset, chunk, row, bad);
        }
        const auto end = std::lower_bound(next, kept.end(), chunk.first + row + count);
        if (end != next)
          deliver(serialize(cells, {std::exchange(next, end), end}, chunk.first + row));
      }
    });
  }

  /// Writes one section per group, and a last one with the prefix sums of their sizes.
  static void write(const Dataset& dataset, const GroupIndex& index, const Budget& budget,
                    CacheFile& file) {
    std::vector<Index> starts(index.groups() + 1);
    std::atomic<Index> end = 0;
    file.expect(starts.size());
    const Index threads = budget.threads(budget.bytes() / 2, budget.reader_bytes());
    parallel_for("copying the lists and texts of " + dataset.location(), dataset.chunks().size(),
                 threads, [&](std::size_t chunk) {
                   const Index* first =
                       std::ranges::lower_bound(index.starts, index.chunk_starts[chunk]);
                   std::size_t group = to_size(first - index.starts.begin());
                   read_chunk(dataset, dataset.chunks()[chunk], [&](const std::string& buffer) {
                     file.write(group, end.fetch_add(length(buffer)), as_bytes(std::span{buffer}));
                     starts.at(++group) = length(buffer);
                   });
                 });
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    file.write(index.groups(), end, as_bytes(std::span{starts}));
  }

  std::optional<CacheFile> file_;
  std::vector<Index> starts_;
};

}  // namespace ddpstream::detail
