#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "ddpstream/core/detail/base/interrupt.hpp"
#include "ddpstream/table/detail/decode/categories.hpp"
#include "ddpstream/table/detail/decode/exact.hpp"
#include "ddpstream/table/detail/decode/row_counts.hpp"
#include "ddpstream/table/detail/decode/row_states.hpp"
#include "ddpstream/table/detail/decode/tile_decoder.hpp"
#include "ddpstream/table/detail/schema/dataset.hpp"

// The one way in which rows leave a file: filtered, with the policies applied. Every pass over a
// chunk therefore sees the same rows, and no pass has to remember anything about each.
namespace ddpstream::detail {

/// The columns that a pass needs beside the times. It may get more.
struct Projection {
  bool keys = false;
  bool values = false;
  bool labels = false;   ///< Without `values`, only to count their nulls.
  bool statics = false;  ///< In a tile, they follow the label.
};

/// As many as keep a tile's values within the L2 cache.
inline Index tile_capacity(Index width) {
  return std::clamp<Index>(65'536 / (width + 1), 32, tile_rows) / 4 * 4;
}

/// "row 7", counted from 0, or for CSV "line 9".
inline std::string place_in_file(const Dataset& dataset, const Chunk& chunk, Index row) {
  const DataFile& file = dataset.file_of(chunk);
  if (!file.is_csv()) return join({"row ", chunk.first_in_file + row});
  const int leaf = file.schema().columns().num_columns() - 1;
  std::int64_t line = 0;
  file.read(chunk.row_group, {leaf}, [&](RowGroup& group) {
    const auto lines = std::static_pointer_cast<parquet::Int64Reader>(group.column(leaf));
    std::int64_t read = 0;
    lines->Skip(row);
    lines->ReadBatch(1, nullptr, nullptr, &line, &read);
  });
  return join({"line ", line});
}

[[noreturn]] inline void fail_bad_value(const Dataset& dataset, const Chunk& chunk,
                                        Index tile_start, const BadValue& bad) {
  fail({dataset.files()[chunk.file].name(), ": column \"", *bad.field->name, "\" has ", bad.what,
        " in ", place_in_file(dataset, chunk, tile_start + bad.row), "; ", bad.advice});
}

/// Calls `visit(cell)` for all of one column of a chunk, whatever the filter and the policies.
inline void for_each_cell(const Dataset& dataset, const Chunk& chunk, const Field& field,
                          const auto& visit) {
  const auto read = [&](RowGroup* group, Index rows) {
    ColumnReader column{group, field};
    for (; rows > 0; rows -= tile_rows) {
      column.read_cells(std::min(rows, tile_rows),
                        [&](Index /*row*/, const Cell& cell) { visit(cell); });
    }
  };
  if (field.leaf < 0 && !field.is_range) return read(nullptr, 1);  // They are all the same.
  dataset.file_of(chunk).read(chunk.row_group, std::vector(field.is_range ? 0 : 1, field.leaf),
                              [&](RowGroup& group) { read(&group, chunk.rows); });
}

class RowReader {
 public:
  /// Calls `visit(tile)` for the rows of a chunk that count, until that returns false.
  template <class Visit>
  static RowCounts read(const Dataset& dataset, const Chunk& chunk, const TimeFormat& format,
                        Projection projection, const Visit& visit) {
    const Nulls policy = dataset.options().nulls;
    if (policy == Nulls::skip || (policy != Nulls::error && dataset.spec().plain))
      projection.keys = projection.values = true;  // They decide which rows count.
    RowReader reader{dataset, chunk, format, projection};
    dataset.file_of(chunk).read(chunk.row_group, reader.leaves(), [&](RowGroup& group) {
      std::vector<ColumnReader> columns;
      columns.reserve(reader.fields_.size());
      for (const Field* field : reader.fields_) columns.emplace_back(&group, *field);
      for (Index row = 0; row < chunk.rows; row += reader.tile_.capacity) {
        check_interrupt();
        try {
          reader.decode(columns.data(), row);
        } catch (const BadValue& bad) {
          fail_bad_value(dataset, chunk, row, bad);
        }
        if (reader.tile_.size > 0 && !visit(std::as_const(reader.tile_))) break;
      }
    });
    return reader.counts_;
  }

 private:
  RowReader(const Dataset& dataset, const Chunk& chunk, const TimeFormat& format,
            Projection projection)
      : dataset_{&dataset},
        chunk_{&chunk},
        format_{format},
        projection_{projection},
        policy_{dataset.options().nulls} {
    const FileFields& fields = dataset.fields(chunk);
    const auto add = [this](std::span<const Field> some) {
      for (const Field& field : some) fields_.push_back(&field);
    };
    add(fields.compared);
    if (projection.keys) add(fields.keys);
    if (fields.time) fields_.push_back(&*fields.time);
    add(std::span{fields.values}.subspan(first_value()));
    if (projection.statics) add(fields.statics);

    counts_.nulls.resize(fields.keys.size() + 1 + fields.values.size());
    tile_.capacity = std::min(tile_capacity(dataset.width()), chunk.rows);
    tile_.rows.resize(to_size(tile_.capacity));
    tile_.times.resize(to_size(tile_.capacity));
    const Index columns = dataset.width() + 1 + (projection.statics ? length(fields.statics) : 0);
    if (projection.values || projection.labels || projection.statics)
      tile_.values.resize(to_size(tile_.stride() * columns));
  }

  /// The first of the `Roles::values` that this pass decodes.
  [[nodiscard]] std::size_t first_value() const {
    if (projection_.values) return 0;
    return projection_.labels ? dataset_->roles().first_label() : dataset_->values().size();
  }

  [[nodiscard]] std::vector<int> leaves() const {
    std::vector<int> leaves;
    for (const Field* field : fields_) {
      if (field->leaf >= 0) leaves.push_back(field->leaf);
    }
    std::ranges::sort(leaves);
    leaves.erase(std::ranges::unique(leaves).begin(), leaves.end());
    return leaves;
  }

  void decode(ColumnReader* column, Index row) {
    tile_.size = std::min(tile_.capacity, chunk_->rows - row);
    std::iota(tile_.rows.begin(), tile_.rows.end(), chunk_->first + row);
    matches_.assign(to_size(tile_.size), 1);
    for (const Condition& condition : dataset_->conditions()) {
      const ColumnType& type = column->field().type;
      const bool is_time = same_but_for_case(condition.column(), dataset_->spec().time);
      const DateOrder order = is_time ? format_.order : dataset_->options().date_order;
      column++->read_cells(tile_.size, [&](Index i, const Cell& cell) {
        if (matches_[to_size(i)] != 0 && !condition.holds(cell, type, order))
          matches_[to_size(i)] = 0;
      });
    }
    const Index superseded = dataset_->drop_superseded(chunk_->first + row, matches_);
    counts_.repeats += superseded;
    keep_ = matches_;

    const std::size_t keys = dataset_->spec().keys.size();
    if (dataset_->spec().plain) number_rows(row);
    if (projection_.keys && !dataset_->spec().plain)
      decode_keys({std::exchange(column, column + keys), keys});
    if (dataset_->has_time()) decode_time(*column++, keys);
    const std::span values{column, dataset_->values().size() - first_value()};
    if (projection_.values || projection_.labels) decode_values(values, keys + 1);
    const Index statics = projection_.statics ? length(dataset_->fields(*chunk_).statics) : 0;
    for (Index i = 0; i < statics; ++i)
      decode_column(column[length(values) + i], dataset_->width() + 1 + i);

    if (std::memchr(keep_.data(), 0, keep_.size()) == nullptr) return;
    const Index matching = std::ranges::count(matches_, 1);
    counts_.filtered += tile_.size - matching - superseded;
    tile_.compact(keep_);
    counts_.skipped += matching - tile_.size;
  }

  /// A plain row's time is its number, and its key that of the first row of its group.
  void number_rows(Index first) {
    const Index size = dataset_->plain_group_rows();
    tile_.integer_keys.resize(to_size(tile_.capacity));
    for (Index i = 0, start = first / size * size; i < tile_.size; ++i) {
      if (first + i == start + size) start += size;
      tile_.integer_keys[to_size(i)] = chunk_->first + start;
      tile_.times[to_size(i)] = chunk_->first + first + i;
    }
  }

  void decode_keys(std::span<ColumnReader> columns) {
    if (columns.size() == 1 && columns[0].is_plain<std::int64_t>()) {
      tile_.integer_keys.resize(to_size(tile_.capacity));
      is_null_.assign(matches_.size(), 0);
      if (!columns[0].read_numbers<std::int64_t>(tile_.size, tile_.integer_keys.data(), 0,
                                                 is_null_.data()))
        return;
      return handle_nulls(columns[0], 0, [this](Index i) { return is_null_[to_size(i)] != 0; });
    }
    tile_.other_keys.resize(to_size(tile_.capacity));
    for (std::string& key : tile_.other_keys) key.clear();
    is_null_.resize(matches_.size());
    for (std::size_t part = 0; part < columns.size(); ++part) {
      decode_key_part(columns[part], matches_, tile_.other_keys, is_null_);
      handle_nulls(columns[part], part, [this](Index i) { return is_null_[to_size(i)] != 0; });
    }
  }

  void decode_time(ColumnReader& column, std::size_t counter) {
    std::int64_t* times = tile_.times.data();
    const Zone* clock = dataset_->options().zone.empty() ? nullptr : &dataset_->zone();
    if (!decode_times(column, matches_, format_, clock, times)) return;
    handle_nulls(column, counter, [&](Index i) { return times[i] == Tile::null_time; });
  }

  /// Returns whether any value may be null.
  bool decode_column(ColumnReader& column, Index number) {
    float* out = tile_.column(number);
    if (column.field().dictionary != nullptr) return decode_categories(column, matches_, out);
    if (column.field().exact != nullptr) return decode_exact(column, matches_, out);
    return decode_floats(column, matches_, out);
  }

  /// `counter` is the place of the first value's count among the nulls.
  void decode_values(std::span<ColumnReader> columns, std::size_t counter) {
    const Roles& roles = dataset_->roles();
    const std::size_t first = first_value();
    std::vector<std::size_t> with_nulls;
    for (std::size_t i = first; ColumnReader& column : columns) {
      if (decode_column(column, static_cast<Index>(i))) with_nulls.push_back(i);
      ++i;
    }
    const float* states =
        roles.masked ? write_states(tile_, roles, dataset_->spec().plain) : nullptr;
    for (const std::size_t i : with_nulls)
      counts_.nulls[counter + i] += apply_policy(columns[i - first].field(), i, states);
    if (roles.weight.empty()) return;
    const std::size_t weight = roles.first_label() + roles.labels.size();
    check_weights(columns[weight - first].field(), tile_.column(static_cast<Index>(weight)),
                  matches_);
  }

  /// Applies the null policy to one of the values, and returns its number of nulls. Under `ffill` a
  /// null stays NaN for now, since the value before it may be in any file.
  Index apply_policy(const Field& field, std::size_t column, const float* states) {
    using enum Roles::Use;
    const Roles& roles = dataset_->roles();
    const Roles::Use use = roles.uses[column];
    const auto follows_policy = [&](Index row) {
      if (use == label) return dataset_->spec().plain && states[row] != Roles::labelled;
      if (use == weight) return states[row] == Roles::labelled || roles.labels.empty();
      return use == required || ((use == past || use == exact) && !is_nan(states[row]));
    };
    float* values = tile_.column(static_cast<Index>(column));
    Index nulls = 0;
    for (Index row = 0; row < tile_.size; ++row) {
      if (matches_[to_size(row)] == 0 || !is_nan(values[row])) continue;
      ++nulls;
      if (!follows_policy(row)) continue;
      if (policy_ == Nulls::error)
        throw BadValue{&field, row, "a null", "choose a null policy: skip, zero or ffill"};
      if (policy_ == Nulls::skip || use == label) keep_[to_size(row)] = 0;
      if (policy_ == Nulls::zero && !roles.masked) values[row] = 0;
    }
    return nulls;
  }

  /// For a part of the key, or the time.
  void handle_nulls(const ColumnReader& column, std::size_t counter, const auto& is_null) {
    for (Index i = 0; i < tile_.size; ++i) {
      if (matches_[to_size(i)] == 0 || !is_null(i)) continue;
      if (policy_ != Nulls::skip) {
        throw BadValue{&column.field(), i, "a null",
                       "a null key or time cannot be filled, so choose the null policy skip"};
      }
      ++counts_.nulls[counter];
      keep_[to_size(i)] = 0;
    }
  }

  const Dataset* dataset_;
  const Chunk* chunk_;
  TimeFormat format_;
  Projection projection_;
  Nulls policy_;
  std::vector<const Field*> fields_;  // In the order in which `decode` reads them.
  Tile tile_;
  std::vector<std::uint8_t> matches_;  // The filter and the policy for repeats.
  std::vector<std::uint8_t> keep_;     // Those and the null policy.
  std::vector<std::uint8_t> is_null_;
  RowCounts counts_;
};

}  // namespace ddpstream::detail
