// Data frames, which arrive through the Arrow C stream interface.
#include <memory>
#include <string>
#include <utility>

#include <arrow/array.h>
#include <arrow/c/bridge.h>
#include <arrow/compute/api_vector.h>
#include <arrow/compute/cast.h>
#include <arrow/io/file.h>
#include <arrow/scalar.h>
#include <arrow/table.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <parquet/arrow/writer.h>

#include <ddpstream/table/detail/base/unwrap.hpp>
#include <ddpstream/table/detail/source/footer.hpp>

namespace binding {
namespace {

namespace nb = nanobind;
namespace detail = ddpstream::detail;
using Frame = std::shared_ptr<arrow::Table>;

auto copying(auto result) {
  return detail::unwrap(std::move(result), "the data frame cannot be copied");
}

/// Parquet's writer cannot take the categories of polars, which are dictionaries of string views.
Frame with_categories_decoded(Frame frame) {
  for (int i = 0; i < frame->num_columns(); ++i) {
    const auto* type = dynamic_cast<const arrow::DictionaryType*>(frame->field(i)->type().get());
    if (type == nullptr || type->value_type()->id() != arrow::Type::STRING_VIEW) continue;
    const auto& text = arrow::large_utf8();
    arrow::ArrayVector chunks;
    for (const auto& chunk : frame->column(i)->chunks()) {
      const arrow::DictionaryArray codes{chunk->data()};
      const auto values = copying(arrow::compute::Cast(*codes.dictionary(), text));
      chunks.push_back(copying(arrow::compute::Take(*values, *codes.indices())));
    }
    frame = copying(frame->SetColumn(i, arrow::field(frame->field(i)->name(), text),
                                     std::make_shared<arrow::ChunkedArray>(chunks, text)));
  }
  return frame;
}

/// A hash of the columns' names and of some rows, spread evenly. The footer's would change with the
/// versions of Arrow and pandas, and would not change with the order of the rows.
std::uint64_t hash_of_frame(const arrow::Table& frame) {
  const std::int64_t rows = frame.num_rows();
  std::uint64_t hash = detail::hash_words(rows);
  for (int i = 0; i < frame.num_columns(); ++i) {
    hash = detail::hash_step(hash, detail::hash_bytes(frame.field(i)->name()));
    for (std::int64_t row = 0; row < rows; row += 1 + (rows / 128)) {
      auto cell = copying(frame.column(i)->GetScalar(row));
      if (const auto coded = std::dynamic_pointer_cast<arrow::DictionaryScalar>(cell))
        cell = copying(coded->GetEncodedValue());
      hash = detail::hash_step(hash, detail::hash_bytes(cell->ToString()));
    }
  }
  return hash;
}

void write_frame(ArrowArrayStream* stream, const std::string& path) {
  constexpr std::int64_t row_group = 1 << 17;  // It decides the blocks, and so a shuffle's order.
  const Frame frame =
      with_categories_decoded(copying(copying(arrow::ImportRecordBatchReader(stream))->ToTable()));
  const auto file = copying(arrow::io::FileOutputStream::Open(path));
  const auto writer = copying(parquet::arrow::FileWriter::Open(
      *frame->schema(), arrow::default_memory_pool(), file,
      parquet::WriterProperties::Builder{}.disable_dictionary()->build(),
      parquet::ArrowWriterProperties::Builder{}.store_schema()->build()));
  copying(writer->WriteTable(*frame, row_group));
  copying(writer->AddKeyValueMetadata(
      arrow::key_value_metadata({detail::cells_entry}, {std::to_string(hash_of_frame(*frame))})));
  copying(writer->Close());
  copying(file->Close());
}

}  // namespace

void bind_frames(nb::module_& module) {
  module.def("write_frame", [](const nb::capsule& capsule, const std::string& path) {
    auto* stream = static_cast<ArrowArrayStream*>(capsule.data("arrow_array_stream"));
    const nb::gil_scoped_release released;
    write_frame(stream, path);
  });
}

}  // namespace binding
