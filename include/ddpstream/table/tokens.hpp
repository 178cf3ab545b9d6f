#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ddpstream/core/stage.hpp"
#include "ddpstream/table/source.hpp"

namespace ddpstream {
namespace detail {

/// The cells of a list column.
class ListColumn : public PassThrough<ListColumn, Records> {
 public:
  ListColumn(Records rows, const std::string& name)
      : PassThrough{std::move(rows)}, name_{name}, column_{upstream().store()->list_column(name)} {}

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): PassThrough asks for that
  [[nodiscard]] Document transform(const TableRecord& record, Index /*i*/) const {
    return ColumnBlock::document(record, column_);
  }

  /// Caches the row counts of `Pack`, as a corpus does.
  void cache_pass(const std::string& name, const auto& pass, std::vector<Index>& numbers) const {
    const std::optional<std::string>& rows = upstream().name();
    upstream().store()->cache_pass(
        "packs", rows ? std::optional{join({*rows, name_, " | ", name})} : rows, pass, numbers);
  }

 private:
  std::string name_;
  std::size_t column_;
};

struct TakeColumn {
  std::string name;

  [[nodiscard]] ListColumn open(Records rows, const Context& /*context*/) const {
    return {std::move(rows), name};
  }
  [[nodiscard]] std::string describe() const { return "tokens of " + name; }
};

}  // namespace detail

/// Starts a pipeline of `Document`s from a column of lists of whole numbers. `rows` are a table's
/// plain rows, or one side of their split.
template <class Node, detail::Marks M>
  requires std::same_as<typename Pipeline<Node, M>::Opened, detail::Records>
auto tokens(const Pipeline<Node, M>& rows, std::string column) {
  return detail::then<detail::Transition{}>(rows, detail::TakeColumn{std::move(column)});
}

}  // namespace ddpstream
