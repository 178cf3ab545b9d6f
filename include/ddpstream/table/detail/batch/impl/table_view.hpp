#pragma once

#include <limits>
#include <mutex>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/table/detail/batch/column_split.hpp"
#include "ddpstream/table/detail/batch/encoding.hpp"
#include "ddpstream/table/detail/batch/impl/consistency.hpp"
#include "ddpstream/table/detail/batch/table_view.hpp"
#include "ddpstream/table/detail/batch/window_indexer.hpp"

namespace ddpstream::detail {

DDPSTREAM_INLINE TableView::Settings TableView::open(TableSpec spec) {
  const Shared<const TableView> model =
      spec.like ? std::exchange(spec.like, {})(spec) : Shared<const TableView>{};
  if (model) {
    spec.inherit(model->state().roles().features, model->encoding().vocabulary,
                 model->state().table().dataset.zone_name());
  }
  return {share<const TableState>(std::move(spec), model)};
}

DDPSTREAM_INLINE const TableSpec& TableView::spec() const { return state().table().dataset.spec(); }

DDPSTREAM_INLINE RowFilter TableView::bound(RowFilter filter) const {
  if (filter.column.empty()) return filter;
  if (!spec().plain)
    fail({"only plain rows are split by a column; leave it out for groups and windows"});
  return filter_by_column(state(), filter);
}

DDPSTREAM_INLINE const RowStore& TableView::rows() const { return state().rows; }

DDPSTREAM_INLINE bool TableView::is_unweighted() const {
  const Roles& roles = state().roles();  // A category that is unknown is masked.
  return roles.weight.empty() &&
         std::ranges::count(roles.dictionary_of_label, roles.coded.size()) == length(roles.labels);
}

DDPSTREAM_INLINE std::size_t TableView::list_column(const std::string& name) const {
  const std::vector<Roles::VarLen>& varlen = state().roles().varlen;
  const auto found = std::ranges::find(varlen, name, &Roles::VarLen::name);
  if (found != varlen.end() && found->kind == Roles::VarLen::Kind::integers)
    return to_size(found - varlen.begin());
  fail({state().table().dataset.location(), ": ", quote(name),
        " is not among its features that are lists of whole numbers; name such a column"});
}

DDPSTREAM_INLINE Index TableView::group_count() const { return length(rows().table().index.keys); }

DDPSTREAM_INLINE Run TableView::group(Index number) const {
  const IndexedTable& table = rows().table();
  const auto block =
      std::ranges::upper_bound(table.blocks, to_size(number), {}, &BlockSpan::end_group);
  return {.block = block - table.blocks.begin(),
          .first = Place{number, table.index.starts[to_size(number)] - block->first}.packed(),
          .rows = table.index.rows_in(to_size(number)),
          .id = static_cast<SampleId>(table.index.first_seen[to_size(number)])};
}

DDPSTREAM_INLINE Segment TableView::segment(Index number, Index block) const {
  if (settings_.segments) return (*settings_.segments)[to_size(number)];
  const IndexedTable& table = rows().table();
  const Index first = table.index.starts[to_size(number)] - table.blocks[to_size(block)].first;
  const auto size = static_cast<std::uint32_t>(table.index.rows_in(to_size(number)));
  return {static_cast<std::uint32_t>(number), static_cast<std::uint32_t>(first), size, size};
}

DDPSTREAM_INLINE Owner TableView::begin_pass(Index held) const {
  // The checks and the codes need passes too, which must not compete with this one for memory.
  require_clean();
  if (state().roles().masked) static_cast<void>(encoding());
  return rows().begin_pass(held);
}

DDPSTREAM_INLINE const Encoding& TableView::encoding() const {
  if (const Encoding* known = encoding_) return *known;
  const TableState& state = *settings_.state;
  const std::scoped_lock lock{state.encodings_mutex};
  if (const Encoding* known = encoding_) return *known;
  Shared<const Encoding> own;
  const auto name = name_of(settings_.training);
  Shared<const Encoding>& shared = name ? state.encodings[{*name, settings_.scale}] : own;
  if (!shared) shared = share<const Encoding>(settings_);
  encoding_owner_ = shared.owner;
  encoding_ = shared.pointer;
  return *shared;
}

DDPSTREAM_INLINE ColumnSummary TableView::columns() const {
  const Roles& roles = state().roles();
  ColumnSummary summary{.x = roles.numbers,
                        .cat = roles.categories,
                        .future_x = {},
                        .future_cat = {},
                        .static_x = roles.static_numbers,
                        .static_cat = roles.static_categories,
                        .y = roles.labels,
                        .vocabulary = encoding().vocabulary,
                        .unknown = encoding().unknown};
  for (const std::size_t i : roles.future_numbers) summary.future_x.push_back(roles.numbers[i]);
  for (const std::size_t i : roles.future_categories)
    summary.future_cat.push_back(roles.categories[i]);
  for (const Calendar::Part& part : state().calendar.parts()) {
    summary.cat.push_back(join({"_", part.name}));
    summary.future_cat.push_back(summary.cat.back());
  }
  return summary;
}

DDPSTREAM_INLINE TableView::Settings TableView::with_scale(ScaleBy by) const {
  if (state().roles().labels.empty()) fail({"Scale scales the labels; give the table some"});
  if (settings_.scale != ScaleBy::nothing)
    fail({"this pipeline already has a Scale; keep only one"});
  for (std::size_t i = 0; const std::string& label : state().roles().labels) {
    if (by != ScaleBy::window || !state().lacks_label(i++)) continue;
    fail({state().table().dataset.location(), ": there is no column \"", label,
          "\", whose past gives each window its scale; add it, or scale by key"});
  }
  Settings next = settings_;
  next.scale = by;
  return next;
}

DDPSTREAM_INLINE WindowIndex index_windows(const TableView& view, std::span<const Run> groups,
                                           const std::optional<std::string>& cache_key,
                                           const WindowShape& shape,
                                           const std::optional<TimeSpan>& max_gap) {
  return WindowIndexer{view, shape, max_gap, groups.size()}.index(groups, cache_key);
}

DDPSTREAM_INLINE Records::Records(All all, Shared<const Selection> kept,
                                  std::optional<std::string> name)
    : PassThrough{std::move(all)},
      kept_{std::move(kept)},
      name_{std::move(name)},
      edges_{share<std::vector<Index>>()} {
  for (const Index edge : upstream().edges())
    edges_->push_back(kept_ ? kept_->count_before(edge) : edge);
}

DDPSTREAM_INLINE Records Records::open(TableSpec spec) {
  if (!spec.columns) spec.give_roles({});
  spec.plain = true;
  const Store store = share<const TableStore<ColumnBlock>>(TableView::open(std::move(spec)));
  return {All{store, index_groups(*store, true), {}}, {}, ""};
}

DDPSTREAM_INLINE std::vector<Origin> Records::origins(Index i) const {
  const std::span<const Index> edges = upstream().edges();
  const auto first = std::ranges::upper_bound(edges, source(i)) - 1;
  const Index row =
      store()->rows().load_metadata(first - edges.begin())->rows().times[source(i) - *first];
  const Dataset& dataset = store()->rows().table().dataset;
  const Chunk& chunk = *--std::ranges::upper_bound(dataset.chunks(), row, {}, &Chunk::first);
  return {{"", dataset.files()[chunk.file].name(), row - chunk.first + chunk.first_in_file}};
}

DDPSTREAM_INLINE Records Records::kept_by(const RowFilter& filter) const {
  const std::optional<std::string>& name = filter.name;
  const RowStore& rows = store()->rows();
  const std::span<const Index> edges = upstream().edges();
  rows.require_budget(1);
  Shared<const StoredBlock> block;
  std::size_t next = 0;
  const auto is_kept = [&](Index i) {
    if (i == edges[next]) block = rows.load_metadata(static_cast<Index>(next++));
    if (kept_ && kept_->count_before(i + 1) == kept_->count_before(i)) return false;
    return filter.keeps(store()->state().as_sample(*block, i - edges[next - 1], 0));
  };
  const auto both = name_ && name ? std::optional{*name_ + *name + " | "} : std::nullopt;
  std::vector<std::uint64_t> bits;
  rows.cache_pass("split", both, [&] { bits = Selection::bits_of(edges.back(), is_kept); }, bits);
  return {upstream(), share<const Selection>(std::move(bits)), both};
}

}  // namespace ddpstream::detail
