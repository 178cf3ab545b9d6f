#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>

#include "command_line.hpp"

// The programs take three forms of sample: windows of floats, windows of columns with roles, and
// plain rows.

enum class Form : std::uint8_t { floats, columns, rows };

/// Calls a lambda that has the form as its template argument.
inline void with_form(Form form, const auto& use) {
  if (form == Form::floats) use.template operator()<Form::floats>();
  if (form == Form::columns) use.template operator()<Form::columns>();
  if (form == Form::rows) use.template operator()<Form::rows>();
}

template <class Pipeline>
constexpr bool has_roles = !std::same_as<typename Pipeline::Element, ds::TableWindow>;

template <class Pipeline>
constexpr bool is_plain = std::same_as<typename Pipeline::Element, ds::TableRecord>;

inline const auto& samples_in(const auto& batch) {
  if constexpr (requires { batch.records; }) {
    return batch.records;
  } else {
    return batch.windows;
  }
}

/// The time of the last input row. A key with no history has none, unless its table has a period.
template <class Block>
std::optional<ds::Time> time_of(const ds::Window<Block>& window) {
  return window.known_time();
}

inline std::optional<ds::Time> time_of(const ds::TableRecord& /*record*/) { return std::nullopt; }

inline std::string name_of(const ds::TableRecord& record) {
  return "row " + std::to_string(record.key());
}

template <class Block>
std::string name_of(const ds::Window<Block>& window) {
  const std::optional<ds::Time> time = time_of(window);
  return "key " + window.key().to_string() + (time ? " at " + time->to_string() : "");
}

/// Whether the table has the row of one of a window's targets.
inline bool has_target_row(const ds::ColumnWindow& window, ds::Index target) {
  return !window.targets()[target].labels.empty();
}

/// The latest value of a label in a window's input rows, or NaN.
inline float last_value(const auto& window, std::size_t label) {
  for (auto row = window.end(); row != window.begin();) {
    const std::span labels = (*--row).labels;
    if (!labels.empty() && !std::isnan(labels[label])) return labels[label];
  }
  return std::numeric_limits<float>::quiet_NaN();
}
