#pragma once

#include <initializer_list>
#include <utility>

#include "ddpstream/core/concepts.hpp"
#include "ddpstream/core/detail/groups/runs.hpp"
#include "ddpstream/core/detail/order/plan.hpp"
#include "ddpstream/core/record.hpp"
#include "ddpstream/core/window.hpp"

// What a stage may ask of the pipeline `p` ahead of it: a name, a condition, and the message if
// that fails. They are compile errors in C++ and exceptions in Python. Macros hold them because the
// text of a static_assert or a warning must be a literal.
#define DDPSTREAM_RULES(RULE)                                                                      \
  RULE(sharded, has(p.marks, Marks::ranked | Marks::replicated),                                   \
       "every rank would get the same samples. Add RankShard to the pipeline, or "                 \
       "Replicated if that is what you want.")                                                     \
  RULE(on_samples, !has(p.marks, Marks::batched),                                                  \
       "this stage would change which samples a step holds. Move it ahead of Batch; after Batch "  \
       "there can be Map, RandomMap, Take, WorkerShard and ToTensor.")                             \
  RULE(one_rank_stage, !has(p.marks, Marks::ranked | Marks::replicated),                           \
       "this pipeline already has a RankShard or is Replicated, and sharding twice would lose "    \
       "samples. Keep only one of them.")                                                          \
  RULE(one_worker_stage, !has(p.marks, Marks::workers),                                            \
       "this pipeline already has a WorkerShard. Keep only one of them.")                          \
  RULE(ranks_before_workers, !has(p.marks, Marks::workers),                                        \
       "on a stream, every rank would repeat what the workers do. Move RankShard ahead of "        \
       "WorkerShard.")                                                                             \
  RULE(runs_need_a_length, p.indexed,                                                              \
       "a stream has no length to cut into Contiguous runs. Use another policy, or move "          \
       "RankShard ahead of the stage that makes the stream.")                                      \
  RULE(shuffle_needs_a_length, p.indexed,                                                          \
       "a stream cannot be shuffled whole. Use ShuffleBuffer, or move Shuffle ahead "              \
       "of the stage that makes the stream.")                                                      \
  RULE(needs_an_index, p.indexed,                                                                  \
       "Mix, Pack and Bucket must reach any sample at once, and a stream cannot. Move Filter, "    \
       "FlatMap and ShuffleBuffer after them, or add Materialize.")                                \
  RULE(no_skips, !has(p.marks, Marks::skips),                                                      \
       "this stage plans with every sample, and an error that only one rank skips would change "   \
       "its plan. "                                                                                \
       "Add Materialize after the Map that skips, or move that Map after this stage.")             \
  RULE(shards_before_skips, !has(p.marks, Marks::skips),                                           \
       "an error that only one rank or worker skips would shift its turns in the stream. Move "    \
       "RankShard "                                                                                \
       "and WorkerShard ahead of the Map that skips.")                                             \
  RULE(skips_need_batches,                                                                         \
       !has(p.marks, Marks::skips) || !p.indexed || has(p.marks, Marks::batched),                  \
       "a skipped sample shortens its batch, so that the ranks keep equal steps. Add Batch.")      \
  RULE(stores_fixed_samples, !has(p.marks, Marks::varies | Marks::shuffled),                       \
       "Materialize stores one result for all epochs. Move Shuffle, RandomMap and Mix after it.")  \
  RULE(stores_whole_sources,                                                                       \
       (p.indexed || has(p.marks, Marks::scanned)) && !is_sharded(p.marks) &&                      \
           !has(p.marks, Marks::replicated | Marks::batched),                                      \
       "Materialize shares out an indexed source by itself. Only Map, Filter and FlatMap may "     \
       "follow the "                                                                               \
       "last indexed stage ahead of it. Move RankShard, WorkerShard and Batch after it.")          \
  RULE(mixes_whole_sources,                                                                        \
       !is_sharded(p.marks) && !has(p.marks, Marks::replicated | Marks::batched),                  \
       "Mix shares out its sources as one. Move RankShard, WorkerShard and Batch after it.")       \
  RULE(whole_groups, !may_split_groups(p.marks),                                                   \
       "a shard ahead of GroupBy would tear groups apart. Move RankShard and WorkerShard after "   \
       "GroupBy and SlidingWindow, give RankShard the policy ByKey, or add WholeGroups if "        \
       "each sharded element holds whole groups.")                                                 \
  RULE(whole_windows, p.groups ? !may_split_groups(p.marks) : !is_sharded(p.marks),                \
       "a shard ahead of SlidingWindow would cut through windows. Move RankShard and WorkerShard " \
       "after it. Only with GroupBy can they come first, with the policy ByKey or with "           \
       "WholeGroups.")                                                                             \
  RULE(rows_in_order, !has(p.marks, p.groups ? Marks::scrambled : Marks::shuffled),                \
       "these rows have been shuffled, so each window would hold unrelated ones. Move the "        \
       "shuffle after SlidingWindow, or sort each group with GroupBy's order_by.")                 \
  RULE(gaps_need_times, p.groups, "max_gap needs times. Add a GroupBy with order_by ahead of it.") \
  RULE(split_needs_a_time, p.windows,                                                              \
       "a split by time uses the time of a window's label. Move it after SlidingWindow, or "       \
       "give SplitByTime a column of plain rows or a function that returns a sample's time.")      \
  RULE(split_needs_a_key, p.groups || p.windows || p.table,                                        \
       "these samples have no key. Move the split after GroupBy, or give SplitByKey "              \
       "a function that returns a sample's key.")                                                  \
  RULE(                                                                                            \
      column_splits_rows, p.table&& p.runs,                                                        \
      "only a table's plain rows are split by a column, ahead of Shuffle, Take and Filter. Leave " \
      "the column out for groups and windows, and give a function for other samples.")             \
  RULE(one_side, false, "a split has two sides. Add .train() or .valid().")                        \
  RULE(table_is_grouped, !p.table,                                                                 \
       "windows need a table that is read group by group. Make GroupBy its first stage.")          \
  RULE(columns_come_first, !p.columns || p.runs,                                                   \
       "the codes and scales of these columns depend on their windows and splits. Move those "     \
       "ahead of Shuffle, Take and Filter.")                                                       \
  RULE(columns_split_themselves, !p.columns,                                                       \
       "the codes and scales of these columns depend on their splits, so split by the table's "    \
       "own key or time, or by a column.")                                                         \
  RULE(scales_columns, p.windows&& p.columns&& p.runs,                                             \
       "Scale needs the windows of a table with labels. Put it right after "                       \
       "SlidingWindow or a split.")                                                                \
  RULE(table_has_its_order, !p.table, "a table finds its own order. Leave out adjacent.")          \
  RULE(keys_suit_the_source, false,                                                                \
       "give GroupBy and order_by column names for a table, and functions of a row for "           \
       "any other source.")                                                                        \
  RULE(arrays_of_batches, has(p.marks, Marks::batched),                                            \
       "ToArrays collates batches. Put Batch ahead of it.")                                        \
  RULE(tensors_of_batches, has(p.marks, Marks::batched),                                           \
       "ToTensor collates batches. Put Batch ahead of it.")

// A likely mistake, which only warns.
#define DDPSTREAM_DANGLING                                                                      \
  "ddpstream: these samples are views, and would outlive the element that Map or FlatMap made " \
  "them from. Return values that own their data, such as std::string for std::string_view."

namespace ddpstream::detail {

/// What the rules know of a pipeline.
struct Facts {
  Marks marks = Marks::none;
  bool indexed = false;
  bool table = false;  ///< Its samples are the plain rows of a table.
  bool groups = false;
  bool windows = false;
  bool columns = false;   ///< Its samples are of a table whose columns have roles.
  bool runs = false;      ///< They can be split and windowed without reading rows; see `OverRuns`.
  bool of_table = false;  ///< Its samples come from a table.
};

/// The node of a source with named columns, which GroupBy can index.
template <class S>
concept Columnar = requires { typename S::ColumnName; };

template <class P>
constexpr Facts facts_of = {
    .marks = P::marks,
    .indexed = P::indexed,
    .table = requires { requires is_record<Sample<typename P::Opened>>; },
    .groups = requires { requires is_group<Sample<typename P::Opened>>; },
    .windows = requires { requires is_window<Sample<typename P::Opened>>; },
    .columns = requires { requires HasColumns<Sample<typename P::Opened>>; },
    .runs = OverRuns<typename P::Opened>,
    .of_table = TableSample<Sample<typename P::Opened>>};

constexpr bool is_sharded(Marks marks) { return has(marks, Marks::ranked | Marks::workers); }

/// Whether a group may have been torn between ranks or workers.
constexpr bool may_split_groups(Marks marks) {
  if (has(marks, Marks::whole_groups)) return false;
  return has(marks, Marks::workers) || (has(marks, Marks::ranked) && !has(marks, Marks::by_key));
}

#define DDPSTREAM_NAME_RULE(name, condition, text) name,
enum class Rule : unsigned char { DDPSTREAM_RULES(DDPSTREAM_NAME_RULE) };
#undef DDPSTREAM_NAME_RULE

/// A set of rules.
struct Rules {
  unsigned bits = 0;

  constexpr Rules(std::initializer_list<Rule> rules = {}) {
    for (const Rule rule : rules) *this = with(rule, true);
  }

  [[nodiscard]] constexpr Rules with(Rule rule, bool applies) const {
    Rules more = *this;
    if (applies) more.bits |= 1U << std::to_underlying(rule);
    return more;
  }

  [[nodiscard]] constexpr bool has(Rule rule) const { return with(rule, true).bits == bits; }
};

/// The message of the first rule that a pipeline breaks, or null.
constexpr const char* violation(Rules rules, Facts p) {
#define DDPSTREAM_TEST_RULE(name, condition, text) \
  if (rules.has(Rule::name) && !(condition)) return text;
  DDPSTREAM_RULES(DDPSTREAM_TEST_RULE)  // NOLINT(*-simplify-boolean-expr)
#undef DDPSTREAM_TEST_RULE
  return nullptr;
}

/// The same as a compile error. The return type is deduced so that this error comes first.
template <Facts F, Rules R>
constexpr auto require() {
  constexpr Facts p = F;
#define DDPSTREAM_ASSERT_RULE(name, condition, text) \
  static_assert(!R.has(Rule::name) || (condition), "ddpstream: " text);
  DDPSTREAM_RULES(DDPSTREAM_ASSERT_RULE)
#undef DDPSTREAM_ASSERT_RULE
}

/// The form in which a stage needs the pipeline ahead of it.
enum class Input : unsigned char {
  any,
  stream,  ///< An indexed pipeline is scanned.
  forked,  ///< A stream is shared out among the workers.
  merged,  ///< The workers' outputs are one stream again.
};

/// What adding a stage does to a pipeline. Each built-in stage has a `transition(facts)`, which C++
/// evaluates at compile time and Python at run time.
struct Transition {
  Rules rules{};
  Input input = Input::any;
  Marks added = Marks::none;
  Marks removed = Marks::none;
  bool opens = true;         ///< If not, the stage only changes the marks and the plan.
  bool cached = false;       ///< It is opened once, if it is indexed and the same in every epoch.
  bool elementwise = false;  ///< What it makes of a sample does not depend on the others.

  [[nodiscard]] constexpr Marks marks_after(Facts p) const {
    const bool forks = input == Input::forked ||
                       (input == Input::stream && p.indexed && has(p.marks, Marks::workers));
    const bool rearranges = opens && !elementwise && !has(p.marks | added, Marks::batched);
    const Marks gone = removed | mark_if(input == Input::merged, Marks::forked) |
                       mark_if(rearranges, Marks::scanned | Marks::mixed);
    return without(p.marks, gone) | added | mark_if(forks, Marks::forked) |
           mark_if(elementwise && input == Input::stream && p.indexed, Marks::scanned);
  }
};

}  // namespace ddpstream::detail
