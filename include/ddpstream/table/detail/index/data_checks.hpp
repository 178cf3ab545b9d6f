#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "ddpstream/table/detail/index/indexed_table.hpp"
#include "ddpstream/table/detail/index/key_checks.hpp"
#include "ddpstream/table/detail/index/value_ranges.hpp"

// Checks for data that is probably wrong. Each returns the text of a finding, or an empty one.
namespace ddpstream::detail {

/// Whether a feature or label holds integers. CSV does not say, so its bounds decide.
inline bool holds_integers(const Dataset& dataset, std::size_t column, const ValueRange& range) {
  return std::ranges::any_of(dataset.chunks(), [&](const Chunk& chunk) {
    const ColumnType& type = dataset.fields(chunk).values[column].type;
    if (dataset.files()[chunk.file].is_csv())
      return range.least == std::round(range.least) && range.most == std::round(range.most);
    return type.kind <= ValueKind::decimal && type.scale == 0 && type.counting == Counting{};
  });
}

inline std::string narrow_columns(const Dataset& dataset, const ValueRanges& ranges) {
  constexpr Index most_shown = 10;
  std::vector<std::string> shown;
  Index count = 0;
  for (std::size_t i = 0; i < ranges.columns.size(); ++i) {
    const ValueRange& range = ranges.columns[i];
    if (!range.varies() || range.is_wide()) continue;
    const bool is_exact = range.magnitude() <= 0x1p24L && holds_integers(dataset, i, range);
    if (is_exact || ++count > most_shown) continue;
    shown.push_back(
        join({quote(dataset.values()[i]), " from ", exact_text(static_cast<double>(range.least)),
              " to ", exact_text(static_cast<double>(range.most))}));
  }
  if (count == 0) return "";
  return join(
      {"in ", counted(count, "column", "columns"),
       ", float32 has fewer than 100 steps between the least value and the greatest: ",
       listed(shown),
       "; subtract the offset when you write the file, or name an id in columns or as hashed"});
}

/// Such a label may be a class or an id.
inline std::string large_labels(const Dataset& dataset, const ValueRanges& ranges) {
  const Roles& roles = dataset.roles();
  for (std::size_t i = roles.first_label(); i < roles.first_label() + roles.labels.size(); ++i) {
    const ValueRange& range = ranges.columns[i];
    if (range.magnitude() <= 0x1p24L || range.overflows() || !holds_integers(dataset, i, range))
      continue;
    return join({"the label ", quote(dataset.values()[i]), " has whole numbers as large as ",
                 digits_of(-range.least > range.most ? range.least : range.most),
                 ", which float32 rounds; if it is a class, name it as categorical, or name it in ",
                 "columns and give no label; if it is an amount, store it as floats"});
  }
  return "";
}

/// pandas turns a column of ids into floats as soon as it has a null.
inline std::string ids_stored_as_floats(const Dataset& dataset) {
  for (const Chunk& chunk : dataset.chunks()) {
    for (const Field& field : dataset.fields(chunk).coded) {
      if (field.type.kind != ValueKind::real) continue;
      const std::optional<ValueRange> range = footer_range(dataset, chunk, field);
      if (range && range->magnitude() < 0x1p24L) continue;
      long double rounded = 0;
      for_each_cell(dataset, chunk, field, [&](const Cell& cell) {
        const long double number = number_in(cell).value_or(0);
        if (std::isfinite(number) && std::abs(number) >= exact_integers_in(cell)) rounded = number;
      });
      if (rounded == 0) continue;
      return join({"the categories of column ", quote(*field.name), " are floats as large as ",
                   digits_of(rounded),
                   ", where two ids may have become one; store them as integers or text"});
    }
  }
  return "";
}

inline std::string calendar_in_two_zones(const Dataset& dataset) {
  const std::vector<std::string>& zones = dataset.stored_zones();
  const Columns& roles = dataset.spec().roles();
  const bool needs_days = !roles.calendar.empty() || roles.every.ends_with('b');
  if (!needs_days || zones.size() < 2 || !dataset.options().zone.empty()) return "";
  return join({"the files name ", zones.size(), " zones for column ", quote(dataset.spec().time),
               ", such as ", zones[0], " and ", zones[1],
               ", and a table has one calendar; give the table a zone"});
}

/// Text has only offsets, and none is kept for each row.
inline std::string calendar_without_zone(const IndexedTable& table) {
  const TimeFormat& format = table.index.time_format;
  const TableSpec& spec = table.dataset.spec();
  if (spec.roles().calendar.empty() || table.index.zone.is_named() ||
      format.least_offset == format.most_offset)
    return "";
  return join({"column ", quote(spec.time), " has offsets from ", format.least_offset, " to ",
               format.most_offset,
               " minutes, so its calendar would be that of UTC; give the table a zone such as ",
               "Europe/Berlin"});
}

inline std::string infinite_values(const IndexedTable& table, const ValueRanges& ranges) {
  Index count = 0;
  std::string example;
  for (const std::size_t chunk : ranges.overflowing) {
    table.read(chunk, {.keys = true, .values = true}, [&](const Tile& tile) {
      tile.for_each_run([&](const auto& key, Index first, Index end) {
        for (std::size_t i = 0; i < ranges.columns.size(); ++i) {
          const float* values = tile.column(static_cast<Index>(i));
          count += std::count_if(values + first, values + end,
                                 [](float value) { return std::isinf(value); });
          if (count == 0 || !example.empty()) continue;
          example = join({"in column ", quote(table.dataset.values()[i]), " for the key ",
                          quote(key_of(key).to_string())});
        }
      });
      return true;
    });
  }
  if (count == 0) return "";
  return join({counted(count, "value is", "values are"), " infinite as float32, such as one ",
               example, "; fix them, or give them as null marks"});
}

/// The name and the text of each check in turn, in the form that a prepared table stores.
inline KeyList data_checks(const IndexedTable& table) {
  KeyList texts;
  const auto add = [&](std::string_view name, const std::string& text) {
    texts.push_back(name);
    texts.push_back(text);
  };
  const ValueRanges ranges{table.dataset};
  add("rounding", narrow_columns(table.dataset, ranges));
  add("rounding", large_labels(table.dataset, ranges));
  add("rounding", ids_stored_as_floats(table.dataset));
  add("infinite", infinite_values(table, ranges));
  add("zone", table.index.mixed_zones);
  add("zone", calendar_without_zone(table));
  add("zone", calendar_in_two_zones(table.dataset));
  for (const Finding& finding : key_findings(table.index.keys)) add(finding.name, finding.text);
  return texts;
}

inline void add_data_checks(const IndexedTable& table, Findings& findings) {
  KeyList texts;
  const auto look = [&] { texts = data_checks(table); };
  if (table.dataset.is_prepared()) {
    table.cache.once("findings", look, texts.bytes, texts.starts);
  } else {
    look();
  }
  for (std::size_t i = 0; i < texts.size(); i += 2) {
    if (!texts[i + 1].empty())
      findings.push_back(
          {std::string{texts[i]}, join({table.dataset.location(), ": ", texts[i + 1]})});
  }
}

}  // namespace ddpstream::detail
