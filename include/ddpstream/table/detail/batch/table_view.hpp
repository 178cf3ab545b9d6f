#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <vector>

#include "ddpstream/core/detail/groups/windowing.hpp"
#include "ddpstream/core/detail/order/selection.hpp"
#include "ddpstream/core/detail/run/table_info.hpp"
#include "ddpstream/core/pass_through.hpp"
#include "ddpstream/core/stages/scale.hpp"
#include "ddpstream/core/vocabulary.hpp"
#include "ddpstream/table/block.hpp"
#include "ddpstream/table/detail/store/row_store.hpp"

namespace ddpstream::detail {

struct Encoding;
struct TableState;
struct Segment;

/// Presents a single row to a split, which asks for a window's key or the time of its label.
struct RowAsSample {
  struct HashedKey {
    std::uint64_t hash;
    [[nodiscard]] std::uint64_t stable_hash() const { return hash; }
  };

  HashedKey group;
  std::int64_t ticks;        ///< For a plain row, its number over all files.
  const TimeFormat* format;  ///< Null if the table has no time.

  [[nodiscard]] HashedKey key() const { return group; }
  [[nodiscard]] Time target_time() const {
    return format != nullptr ? Time{ticks, *format} : fail_no_time();
  }

  [[noreturn]] static Time fail_no_time() {
    fail({"the rows of this table have no time; give GroupBy a column to order_by"});
  }
};

/// The rows on one side of a split. Passes over them are cached only if it has a `name`.
struct RowFilter {
  std::function<bool(const RowAsSample&)> keeps;
  std::optional<std::string> name{};

  /// The column that has the key or the time for `keeps`, until `TableView::bound` has read it.
  std::string column{};
  bool by_key = false;

  template <class Side>
  static RowFilter of(const Side& side) {
    RowFilter filter{[side](const RowAsSample& row) { return side.keeps(row); }};
    if constexpr (Side::own_field && requires { side.describe(); }) filter.name = side.describe();
    filter.column = side.column();
    filter.by_key = Side::by_key;
    return filter;
  }
};

/// A table as one pipeline sees it. Windows, splits and `Scale` each make a new view, and all views
/// share the rows. A view finds its codes and scales when it is first read.
class TableView : public BlockStore, public TableInfo {
 public:
  struct Settings {
    Shared<const TableState> state;
    Shared<const Mappable<Segment>> segments{};  ///< If null, each group is one segment.
    std::vector<RowFilter> training{};           ///< The training side of each split so far.
    ScaleBy scale = ScaleBy::nothing;
  };

  /// Lists and indexes the table.
  static Settings open(TableSpec spec);

  explicit TableView(Settings settings) : settings_{std::move(settings)} {}

  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] const TableState& state() const { return *settings_.state; }
  [[nodiscard]] std::uint64_t serial() const { return serial_; }
  [[nodiscard]] const RowStore& rows() const;
  [[nodiscard]] Segment segment(Index number, Index block) const;
  [[nodiscard]] const Encoding& encoding() const;
  [[nodiscard]] ColumnSummary columns() const;
  [[nodiscard]] bool is_unweighted() const;
  [[nodiscard]] const TableSpec& spec() const;

  /// The same filter, for this table's stored rows.
  [[nodiscard]] RowFilter bound(RowFilter filter) const;

  /// The moments of the training rows, or of those among them that pass a filter.
  [[nodiscard]] Normalization measure(const std::optional<RowFilter>& side) const;

  void require_clean() const override { rows().require_clean(); }
  void require_same_encoding(const TableInfo& earlier, bool both_measure) const override;
  [[nodiscard]] Normalization normalization(const std::optional<Normalization>& given,
                                            bool has_late_split) const override;

  /// The place of a column of lists of whole numbers, among the lists and texts.
  [[nodiscard]] std::size_t list_column(const std::string& name) const;

  [[nodiscard]] Index blocks() const { return rows().blocks(); }
  [[nodiscard]] bool is_resident() const { return rows().is_resident(); }

  [[nodiscard]] auto groups() const {
    return std::views::iota(Index{0}, group_count()) |
           std::views::transform([this](Index number) { return group(number); });
  }

  void cache_pass(std::string_view kind, const std::optional<std::string>& name, const auto& pass,
                  auto&... parts) const {
    rows().cache_pass(kind, name, pass, parts...);
  }

  void prefetch(Index block) const override { rows().prefetch(block); }
  void require_budget(Index held) const override { rows().require_budget(held); }
  [[nodiscard]] Owner begin_pass(Index held) const override;

 protected:
  [[nodiscard]] Settings with_scale(ScaleBy by) const;

 private:
  [[nodiscard]] Index group_count() const;
  [[nodiscard]] Run group(Index number) const;

  Settings settings_;
  std::uint64_t serial_ = next_serial();
  mutable std::atomic<const Encoding*> encoding_ = nullptr;
  mutable Owner encoding_owner_;

  mutable std::mutex normalization_mutex_;
  mutable std::optional<Normalization> own_moments_;
  mutable std::shared_ptr<const MeasuredRows> checked_moments_;  // The latest that did not leak.
};

/// A view as the `Grouped` store that the core's stages run on. `Block` only sets the samples'
/// type.
template <class Block>
class TableStore : public TableView {
 public:
  using TableView::TableView;

  [[nodiscard]] Shared<const Block> load(Index number) const {
    rows().require_clean();
    // This is outside `call_once`, so that a second thread helps to decode and does not wait.
    const Shared<const StoredBlock> stored = rows().load(number);
    if (resident_.empty()) return share<const Block>(*this, number, stored);
    auto& [once, block] = resident_[to_size(number)];
    std::call_once(once, [&, slot = &block] { slot->emplace(*this, number, stored); });
    return {&*block};  // NOLINT(bugprone-unchecked-optional-access): it has just been filled
  }

  [[nodiscard]] Shared<const Block> metadata(Index number) const {
    return share<const Block>(*this, number);
  }

  [[nodiscard]] Shared<const TableStore> scaled(ScaleBy by) const {
    return share<const TableStore>(with_scale(by));
  }

  [[nodiscard]] Shared<const TableStore> trained_on(const auto& side) const {
    Settings next = settings();
    next.training.push_back(bound(RowFilter::of(side)));
    return share<const TableStore>(std::move(next));
  }

 private:
  // The blocks of a resident table are made once, so a batch allocates nothing for them.
  mutable std::vector<std::pair<std::once_flag, std::optional<Block>>> resident_ =
      decltype(resident_)(is_resident() ? to_size(blocks()) : 0);
};

template <class Block>
using TableGroups = RunSequence<TableStore<Block>, CutGroups>;
template <class Block>
using TableWindows = RunSequence<TableStore<Block>, CutWindows>;

struct WindowIndex {
  TableView::Settings settings;
  RunIndex runs;
  CutWindows cut;
};

/// `cache_key` names the groups in the cache, if the table is paged.
WindowIndex index_windows(const TableView& view, std::span<const Run> groups,
                          const std::optional<std::string>& cache_key, const WindowShape& shape,
                          const std::optional<TimeSpan>& max_gap);

template <class Block, class Gap>
TableWindows<Block> windows_of(const TableGroups<Block>& groups, const WindowShape& shape,
                               [[maybe_unused]] const std::optional<Gap>& max_gap) {
  std::optional<TimeSpan> gap;
  if constexpr (!std::same_as<Gap, NoGap>) gap = max_gap;
  auto [settings, runs, cut] =
      index_windows(*groups.store(), groups.runs(), groups.cache_key("windows"), shape, gap);
  return {share<const TableStore<Block>>(std::move(settings)), std::move(runs), cut};
}

/// Makes each row of a run a sample.
struct CutRecords {
  TableRecord operator()(Shared<const ColumnBlock> block, const Run& run, Index k) const {
    return {std::move(block), run.first + k};
  }

  static Run from(Run run, Index k) {
    run.id += static_cast<SampleId>(k);
    return run;
  }

  static Index rows_between(Index records) { return records; }

  static void slide(TableRecord& record, Index rows) {
    record = {record.block(), record.first() + rows};
  }
};

/// A table's plain rows. Those on one side of a split are scattered, so it has a bit for each.
class Records : public PassThrough<Records, RunSequence<TableStore<ColumnBlock>, CutRecords>> {
  using Store = Shared<const TableStore<ColumnBlock>>;
  using All = RunSequence<TableStore<ColumnBlock>, CutRecords>;

 public:
  static Records open(TableSpec spec);

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): PassThrough asks for that
  [[nodiscard]] std::span<const Index> edges() const { return *edges_; }
  [[nodiscard]] Index source(Index i) const { return kept_ ? (*kept_)[i] : i; }
  [[nodiscard]] std::vector<Origin> origins(Index i) const;
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

  [[nodiscard]] const Store& store() const { return upstream().store(); }
  [[nodiscard]] const std::optional<std::string>& name() const { return name_; }
  [[nodiscard]] Records over(Store store) const {
    return {upstream().over(std::move(store)), kept_, name_};
  }

  /// The rows on one side of a split.
  [[nodiscard]] Records select(const auto& side) const {
    return kept_by(store()->bound(RowFilter::of(side)));
  }

 private:
  Records(All all, Shared<const Selection> kept, std::optional<std::string> name);

  [[nodiscard]] Records kept_by(const RowFilter& filter) const;

  Shared<const Selection> kept_;
  std::optional<std::string> name_;  // Of the splits so far.
  Shared<std::vector<Index>> edges_;
};

}  // namespace ddpstream::detail
