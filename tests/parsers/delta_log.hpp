#pragma once

#include <ddpstream/table/detail/source/delta.hpp>

#include "parsers/properties.hpp"

// The one parser that needs Arrow, so it is with the tests of tables.

namespace properties {

/// A commit that is replayed twice leaves the same files.
inline bool delta_commits(std::string_view text) {
  const DeltaEntry commit{.name = "0.json", .bytes = arrow::Buffer::FromString(std::string{text})};
  const auto live = attempt([&] { return DeltaLog::replay("a", {commit}); });
  if (live) expect(DeltaLog::replay("a", {commit, commit}) == *live);
  return live.has_value();
}

inline Parser delta_parser() {
  const std::string head =
      R"({"protocol":{"minReaderVersion":3,"readerFeatures":["deletionVectors"]}}
{"metaData":{"partitionColumns":["d"],"configuration":{"delta.columnMapping.mode":"none"}}}
)";
  return {"delta-commits",
          delta_commits,
          {head + R"({"add":{"path":"d=1/a%20b.parquet","partitionValues":{"d":"1"},"size":4}})",
           head + R"({"add":{"path":"a","partitionValues":{"d":null},"deletionVector":null}}
{"remove":{"path":"b"}})"}};
}

}  // namespace properties
