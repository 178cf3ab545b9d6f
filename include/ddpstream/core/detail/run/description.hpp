#pragma once

#include <functional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/hash.hpp"
#include "ddpstream/core/detail/base/identity.hpp"
#include "ddpstream/core/detail/run/table_info.hpp"
#include "ddpstream/core/error.hpp"
#include "ddpstream/core/vocabulary.hpp"

// A node may have `parents()`, a tuple of the nodes that it reads from, and `describe()`, which
// gives what it adds to them. Checkpoints hold these texts, so those that exist never change.
namespace ddpstream::detail {

/// What decides a pipeline's samples and their order, as far as can be told without reading them.
struct Description {
  std::vector<std::string> data{};  ///< One for each source that can tell.
  std::vector<std::string> stages{};
  /// Further sources and stages. Only positions hold these, as a checkpoint's texts are fixed.
  std::vector<std::string> details{};
  IdentityParts named_parts{};  ///< Of a Mix with named sources.

  // The rest is no part of an identity. The first four come from the latest stage that has them.
  std::string features{};  ///< The names in a table's row.
  std::string named{};     ///< The columns that its batches have by name, each after a comma.
  std::string windows{};   ///< The shape of a window.
  std::function<ColumnSummary()> columns{};  ///< Of a table with roles. It may read rows.

  using Table = std::function<Shared<const TableInfo>()>;
  std::vector<Table> tables{};  ///< One for each source that is a table.
  Table view{};                 ///< From a stage: what takes the place of the last of those.

  /// Why a run that version 0.1 began cannot go on with a table's default features, if so.
  std::string changed_defaults{};

  void append(const Description& other) {
    if (!other.features.empty()) features = other.features;
    if (!other.named.empty()) named = other.named;
    if (!other.windows.empty()) windows = other.windows;
    if (other.columns) columns = other.columns;
    data.insert(data.end(), other.data.begin(), other.data.end());
    stages.insert(stages.end(), other.stages.begin(), other.stages.end());
    details.insert(details.end(), other.details.begin(), other.details.end());
    named_parts.insert(other.named_parts.begin(), other.named_parts.end());
    if (!other.changed_defaults.empty()) changed_defaults = other.changed_defaults;
    tables.insert(tables.end(), other.tables.begin(), other.tables.end());
    if (other.view) (tables.empty() ? tables.emplace_back() : tables.back()) = other.view;
  }

  [[nodiscard]] std::string data_text() const { return listed(data, " and "); }
  [[nodiscard]] std::string stages_text() const { return listed(stages, " | "); }

  /// It leaves out what may change at a resume: the ranks, batch size, workers, budget and folder.
  [[nodiscard]] Identity identity() const {
    IdentityParts parts = named_parts;
    parts.insert(
        {{"data", data_text()}, {"stages", stages_text()}, {"details", listed(details, " | ")}});
    return Identity{std::move(parts)};
  }

  /// What the numbers in a table's samples stand for. Samples can share a batch if this is equal.
  [[nodiscard]] std::string schema() const {
    if (!columns) return features + windows;
    const ColumnSummary c = columns();
    std::string text = "the columns";
    for (const auto& names : {c.x, c.cat, c.future_x, c.future_cat, c.static_x, c.static_cat, c.y})
      text += " [" + listed(names) + "]";
    return join(
        {text, named, " with vocabulary ", hash_bytes(c.vocabulary.to_string()) >> 32U, windows});
  }

  /// As one of several parents, whose stages must not run together.
  [[nodiscard]] Description bracketed() const {
    Description whole = *this;
    for (const auto& [name, part] : std::exchange(whole.named_parts, {}))
      whole.stages.push_back(join({name, ": ", part}));
    whole.stages = {join({"(", whole.stages_text(), ")"})};
    return whole;
  }

  /// As a source with a name, which is compared only with the source that had the same.
  [[nodiscard]] Description as_source(const std::string& name) const {
    Description whole = bracketed();
    whole.named_parts[source_part + name] =
        join({data_text(), " ", whole.stages_text(), " ", listed(details, " | ")});
    whole.data = whole.stages = whole.details = {};
    return whole;
  }
};

/// What a stage adds. Its `describe()` may return a whole description, or its entry in `stages`.
template <class S>
Description description_of_stage([[maybe_unused]] const S& stage) {
  if constexpr (requires { stage.describe().identity(); }) {
    return stage.describe();
  } else if constexpr (requires { stage.describe(); }) {
    return {.stages = {stage.describe()}};
  } else {
    return {};
  }
}

/// The description of a node and of all that lies upstream.
template <class Node>
Description description_of(const Node& node) {
  Description whole;
  if constexpr (requires { node.parents(); }) {
    const auto add = [&](const auto&... parents) {
      for (const Description& parent : {description_of(parents)...}) {
        whole.append(sizeof...(parents) > 1 ? parent.bracketed() : parent);
      }
    };
    std::apply(add, node.parents());
  }
  if constexpr (requires { whole.append(node.describe()); }) whole.append(node.describe());
  return whole;
}

}  // namespace ddpstream::detail
