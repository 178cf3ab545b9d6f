#pragma once

#include <cmath>
#include <string>
#include <vector>

#include <arrow/util/key_value_metadata.h>
#include <parquet/metadata.h>

#include "ddpstream/table/detail/source/nested.hpp"

namespace ddpstream::detail {

/// What a footer's `pandas` entry says of the frame's index. That is either some of the file's
/// columns, or a range of which only the bounds are stored.
struct PandasIndex {
  std::vector<std::string> columns{};
  std::string range_name{};
  Index start = 0;
  Index step = 0;  ///< 0 unless the file has a range with a name.

  static PandasIndex of(const parquet::FileMetaData& footer) {
    const auto& entries = footer.key_value_metadata();
    const std::string json = entries ? entries->Get("pandas").ValueOr("") : "";
    // The list has either texts or objects, and Arrow's reader must be told which.
    const auto list_of = [&](const std::shared_ptr<arrow::DataType>& type) {
      try {
        return Nested::field_of(json, arrow::field("index_columns", arrow::list(type)), "");
      } catch (const Error&) {
        return Nested{};
      }
    };
    const auto number = [](const char* name) { return arrow::field(name, arrow::int64()); };
    const auto ranges = list_of(arrow::struct_({arrow::field("name", arrow::utf8()),
                                                number("start"), number("stop"), number("step")}))
                            .items();
    if (ranges.empty()) return {.columns = list_of(arrow::utf8()).texts()};
    const Nested& range = ranges[0];
    const auto [start, step] = std::pair{range["start"].number(), range["step"].number()};
    // A writer that splits a frame over several files repeats the whole frame's range in each.
    const long double rows = (static_cast<long double>(range["stop"].number()) - start) / step;
    if (range["name"].text().empty() || step == 0 || std::ceil(rows) != footer.num_rows())
      return {};
    return {.range_name = range["name"].text(), .start = start, .step = step};
  }
};

}  // namespace ddpstream::detail
