#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "ddpstream/core/context.hpp"
#include "ddpstream/core/detail/run/description.hpp"
#include "ddpstream/core/detail/run/rules.hpp"
#include "ddpstream/io/shard_options.hpp"
#include "ddpstream/table/detail/spec/sample_column.hpp"

namespace ddpstream::detail {

inline constexpr Rules materialize_rules{Rule::stores_whole_sources, Rule::stores_fixed_samples};

struct MaterializeSettings {
  std::string folder;
  std::optional<std::string> version{};
  ShardOptions options{};

  [[nodiscard]] Description describe() const {
    return {.details = {version ? "Materialize version " + *version : "Materialize"}};
  }
};

/// What Materialize needs of the pipeline ahead of it, in either language.
struct MaterializeJob {
  /// Adds the next sample to a column and returns its length, or -1 if it has none. At the end it
  /// returns nullopt.
  using Next = std::function<std::optional<Index>(SampleColumn&)>;

  MaterializeSettings settings;
  Description source;
  Marks marks;
  std::function<Next(const Context&)> open;
};

}  // namespace ddpstream::detail
