#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include <unistd.h>

#include <arrow/array.h>

#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/table/detail/store/materializer.hpp"
#include "ddpstream/table/impl/parquet_rows.hpp"
#include "ddpstream/table/materialize.hpp"  // NOLINT(*-include-cycle)

namespace ddpstream::detail {

template <class Array>
const Array& stored_as(const StoredValue& value) {
  if (value.array->type_id() == Array::TypeClass::type_id && value.array->IsValid(value.i))
    return static_cast<const Array&>(*value.array);  // NOLINT(*-static-cast-downcast)
  fail({"Materialize has stored ", value.array->type()->ToString(),
        ", which is not the type of these samples; choose another folder"});
}

DDPSTREAM_INLINE bool StoredValue::boolean() const {
  return stored_as<arrow::BooleanArray>(*this).Value(i);
}
DDPSTREAM_INLINE Index StoredValue::integer() const {
  return stored_as<arrow::Int64Array>(*this).Value(i);
}
DDPSTREAM_INLINE double StoredValue::real() const {
  return stored_as<arrow::DoubleArray>(*this).Value(i);
}
DDPSTREAM_INLINE std::string_view StoredValue::text() const {
  return stored_as<arrow::BinaryArray>(*this).GetView(i);
}

DDPSTREAM_INLINE std::pair<StoredValue, Index> StoredValue::items() const {
  const auto& lists = stored_as<arrow::ListArray>(*this);
  return {{lists.values().get(), lists.value_offset(i)}, lists.value_length(i)};
}

DDPSTREAM_INLINE StoredValue StoredValue::field(std::string_view name) const {
  const auto member = stored_as<arrow::StructArray>(*this).GetFieldByName(std::string{name});
  if (!member) fail({"Materialize has stored no ", quote(name), "; choose another folder"});
  return {member.get(), i};  // The struct's array keeps it.
}

DDPSTREAM_INLINE std::vector<std::string> StoredValue::names() const {
  return arrow::schema(stored_as<arrow::StructArray>(*this).type()->fields())->field_names();
}

DDPSTREAM_INLINE StoredValue sample_in(const ParquetRow& row) {
  return {row.batch->column(0).get(), row.row};
}

DDPSTREAM_INLINE void materialize(const MaterializeJob& job, Index workers) {
  Materializer own{job};
  own.verify();
  own.finish([&](const auto& report) {
    const Index threads = std::min(workers, own.missing());
    parallel_for(threads > 1 ? to_size(threads) : 0, threads,
                 [&](std::size_t /*i*/, std::size_t thread) {
                   for (Materializer worker{job}; worker.build_next();) {
                     if (thread == 0) report();
                   }
                 });
  });
}

/// The parts of a complete folder, whose index is kept there too, unless it is read-only.
struct MaterializedParts {
  Shared<const ChosenRows> rows;
  ShardOptions options;

  explicit MaterializedParts(const MaterializeSettings& settings) : options{settings.options} {
    Findings none;
    std::vector<SourceFile> files = list_files({settings.folder}, none);
    std::erase_if(files,
                  [](const SourceFile& file) { return !Materializer::is_part(file.relative); });
    rows = share<const ChosenRows>(ChosenRows{std::move(files)});
    if (is_uri(settings.folder) || access(settings.folder.c_str(), W_OK) == 0)
      options.prepared = path_in(settings.folder, "_index");
  }
};

DDPSTREAM_INLINE Shared<const ShardStore<ParquetBlock>> open_materialized(
    const MaterializeSettings& settings) {
  const MaterializedParts parts{settings};
  return open_rows(parts.rows, {"sample"}, parts.options);
}

inline std::vector<std::int32_t> read_materialized_lengths(const MaterializeSettings& settings) {
  const MaterializedParts parts{settings};
  std::vector<std::int32_t> lengths;
  const auto read = [&] {
    const auto store = open_rows(parts.rows, {"length"}, parts.options);
    const auto& blocks = store->layout().blocks();
    const Owner pass = store->begin_pass(max_requests);
    for (Index block = 0; block < length(blocks); ++block) store->prefetch(block);
    for (std::size_t number = 0; number < blocks.size(); ++number) {
      const auto block = store->take(number, blocks[number].samples);
      for (const auto& batch : block->batches) {
        for (const std::optional<Index> size :
             dynamic_cast<const arrow::Int64Array&>(*batch->column(0)))
          lengths.push_back(std::in_range<std::int32_t>(size.value_or(-1))
                                ? static_cast<std::int32_t>(size.value_or(-1))
                                : -1);
      }
    }
  };
  ShardCache{parts.rows->listed_files(), hash_bytes("lengths"), parts.options}->once("lengths",
                                                                                     read, lengths);
  return lengths;
}

DDPSTREAM_INLINE std::function<Index(Index)> materialized_lengths(
    const MaterializeSettings& settings) {
  struct Lengths {
    std::once_flag once;
    std::atomic<bool> is_read = false;
    std::vector<std::int32_t> all;
  };
  return [settings, lengths = share<Lengths>()](Index i) {
    if (!lengths->is_read) {
      const BlockingSection blocking;
      std::call_once(lengths->once, [&] { lengths->all = read_materialized_lengths(settings); });
      lengths->is_read = true;
    }
    return Index{lengths->all.at(to_size(i))};
  };
}

}  // namespace ddpstream::detail
