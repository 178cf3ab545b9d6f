#pragma once

#include <algorithm>
#include <cmath>
#include <iostream>
#include <limits>
#include <sstream>
#include <string>

#include "table_flags.hpp"

// ddpstream-windows --describe: what a table holds, as one JSON object.

/// The first label of each sample, where it is known.
struct LabelCounts {
  ds::Index zeros = 0;
  ds::Index ones = 0;
  ds::Index all = 0;
  double sum = 0;
  float least = std::numeric_limits<float>::infinity();
  float most = -std::numeric_limits<float>::infinity();

  void add(float label) {
    if (std::isnan(label)) return;
    zeros += label == 0 ? 1 : 0;
    ones += label == 1 ? 1 : 0;
    ++all;
    sum += label;
    least = std::min(least, label);
    most = std::max(most, label);
  }
};

inline std::string json(double number) {
  std::ostringstream text;
  text.precision(9);
  text << number;
  return std::isfinite(number) ? text.str() : "null";
}

inline std::string json(const std::string& text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
  }
  return quoted + '"';
}

/// A null, a finding or a window that is too long is something to describe here, and no error.
template <Form F>
void describe(TableFlags flags, ds::Index world) {
  if (flags.table.nulls == ds::Nulls::error) flags.table.nulls = ds::Nulls::skip;
  auto opened = flags.open<F>();
  const ds::TableSummary table = ds::summarize(opened);
  if (!table.findings.empty()) {
    flags.table.allow.append_range(table.findings);
    opened = flags.open<F>();
  }
  const auto samples = flags.samples(opened);
  const ds::WindowSummary cut = counts_of(samples);
  LabelCounts labels;
  if (cut.windows > 0) {
    for (const auto& sample : (samples | ds::Replicated{}).epoch(0)) {
      if constexpr (F == Form::rows) {
        labels.add(sample.row().label);
      } else {
        labels.add(sample.target().label);
      }
    }
  }
  announce(table, cut, flags.table);
  show_findings(table);

  std::ostream& out = std::cout;
  const auto field = [&](const char* name, const auto& value) {
    out << '"' << name << "\": " << value << ", ";
  };
  out << std::boolalpha << '{';
  field("files", table.files);
  field("rows", table.rows);
  field("groups", table.groups);
  field("windows", cut.windows);
  field("groups_too_short", cut.short_groups);
  field("repeated_key_and_time", table.repeated_rows);
  field("filtered_files", table.filtered_files);
  field("filtered_rows", table.filtered_rows);
  field("skipped_rows", table.skipped_rows);
  field("gaps", cut.gaps);
  field("windows_lost_to_gaps", cut.lost_to_gaps);
  field("windows_without_label", cut.unlabelled);
  field("blocks", table.blocks);
  field("in_order", table.in_order);
  field("in_memory", table.in_memory);
  field("warnings", table.warnings.size());
  out << R"("nulls": {)";
  for (const char* comma = ""; const auto& [column, count] : table.nulls) {
    out << std::exchange(comma, ", ") << json(column) << ": " << count;
  }
  out << R"(}, "label": {)";
  field("zeros", labels.zeros);
  field("ones", labels.ones);
  field("others", labels.all - labels.zeros - labels.ones);
  field("min", json(labels.least));
  field("max", json(labels.most));
  out << R"("mean": )" << json(labels.sum / static_cast<double>(labels.all))
      << R"(}, "rank_samples": [)";
  for (ds::Index rank = 0; rank < world; ++rank) {
    const auto share =
        std::views::iota(ds::Index{0}, cut.windows) | ds::RankShard{ds::Shard{rank, world}};
    out << (rank > 0 ? ", " : "") << share.epoch(0).total_samples();
  }
  const ds::Index batch = flags.global_batch.value_or(flags.batch * world);
  out << R"(], "steps": )" << (cut.windows + batch - 1) / batch << "}\n";
}
