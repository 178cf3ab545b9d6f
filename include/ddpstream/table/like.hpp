#pragma once

#include <concepts>
#include <functional>
#include <type_traits>
#include <utility>

#include "ddpstream/table/source.hpp"

namespace ddpstream {

/// The options of another table, for `parquet`, `csv` or `table`. The new table also takes that
/// one's features in their order, its vocabulary, its scales and the moments of its `Normalize{}`.
template <class Block>
struct Like {
  TableOptions options;  ///< Change those that differ, such as `where`.
  Columns columns;

  /// For the library: opens the other table.
  std::function<detail::Shared<const detail::TableView>(const detail::TableSpec&)> model;
};

namespace detail {

template <class Block>
Like<Block> like_spec(const TableSpec& spec, decltype(Like<Block>::model) model) {
  Like<Block> like{spec.options, spec.roles(), std::move(model)};
  like.options.snapshot.clear();
  like.options.drop.clear();  // The features come from the model, so the new table may lack these.
  like.columns.vocabulary.reset();
  return like;
}

template <class Block>
auto table_source(Locations locations, FileFormat format, Like<Block> like) {
  TableSpec spec = make_spec(std::move(locations), format, std::move(like.options));
  if (std::same_as<Block, ColumnBlock>) spec.give_roles(std::move(like.columns));
  spec.like = std::move(like.model);
  return Pipeline{TableSource<Block>{spec}};
}

}  // namespace detail

/// From a table's groups, windows or rows, after their splits and `Scale`. It indexes that table.
template <class Node, detail::Marks M>
  requires detail::OverTable<typename Pipeline<Node, M>::Opened>
auto like(const Pipeline<Node, M>& training) {
  const auto store = training.node().open({}).store();
  using Block = std::remove_cvref_t<decltype(*store->load(0))>;
  return detail::like_spec<Block>(store->spec(), [store](const auto& /*spec*/) {
    return detail::Shared<const detail::TableView>{store.pointer, store.owner};
  });
}

/// From a source alone, which is then grouped as the new table is.
template <class Block>
Like<Block> like(const Pipeline<detail::TableSource<Block>>& source) {
  using detail::TableView;
  return detail::like_spec<Block>(
      source.node().spec(),
      [rows = source.node()](const detail::TableSpec& own) -> detail::Shared<const TableView> {
        const auto view_of = [](const auto& store) {
          return detail::Shared<const TableView>{store.pointer, store.owner};
        };
        if (own.plain) return view_of(rows.open({}).store());
        return view_of(rows.grouped(own.keys, own.time).open({}).store());
      });
}

template <class Block>
auto parquet(Locations location, Like<Block> like) {
  return detail::table_source(std::move(location), detail::FileFormat::parquet, std::move(like));
}

template <class Block>
auto csv(Locations location, Like<Block> like) {
  return detail::table_source(std::move(location), detail::FileFormat::csv, std::move(like));
}

template <class Block>
auto table(Locations location, Like<Block> like) {
  return detail::table_source(std::move(location), detail::FileFormat::by_name, std::move(like));
}

}  // namespace ddpstream
