#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ddpstream/core/detail/base/hash.hpp"
#include "ddpstream/core/detail/base/shared.hpp"
#include "ddpstream/core/detail/base/threads.hpp"
#include "ddpstream/core/error.hpp"
#include "ddpstream/table/columns.hpp"
#include "ddpstream/table/detail/spec/findings.hpp"
#include "ddpstream/table/detail/spec/roles.hpp"
#include "ddpstream/table/detail/spec/snapshot.hpp"
#include "ddpstream/table/detail/spec/where.hpp"
#include "ddpstream/table/detail/time/time_pattern.hpp"
#include "ddpstream/table/options.hpp"

namespace ddpstream::detail {

enum class FileFormat : unsigned char { by_name, parquet, csv };

struct SourceFile;
class TableView;

/// All that the user has said about a table, before any file has been looked at.
struct TableSpec {
  using Names = std::vector<std::string>;

  std::vector<std::string> locations;
  FileFormat format;
  TableOptions options;
  std::vector<Comparison> where;
  std::optional<TimePattern> time_pattern{};
  std::optional<Snapshot> snapshot{};
  /// Where they are known already, as to a rank's workers, `locations` are not listed.
  Shared<const std::vector<SourceFile>> files{};
  Names keys{};                      ///< Empty for one series.
  std::string time{};                ///< Empty for none.
  std::optional<Columns> columns{};  ///< With these, the label is one of theirs.
  bool plain = false;                ///< There is no `GroupBy`.
  bool no_features = false;          ///< An empty list of features means none, and not the default.

  /// Opens the table whose features, vocabulary and moments this one takes, if there is one.
  std::function<Shared<const TableView>(const TableSpec&)> like{};

  void give_roles(Columns given) {
    if (!options.label.empty() && !given.labels.empty())
      fail({"both a label and labels are given; give one or the other"});
    if (!options.label.empty()) given.labels = {std::exchange(options.label, {})};
    at_least(1, "min_count", given.min_count);
    const auto categorical = [&](const std::string& name) {
      if (!has(given.categorical, name)) given.categorical.push_back(name);
    };
    for (const auto& [name, buckets] : given.hashed) {
      if (buckets < 1 || buckets > Roles::most_codes)
        fail({"the hashed column \"", name, "\" must have 1 to ", Roles::most_codes,
              " buckets, not ", buckets});
      categorical(name);
    }
    for (const auto& [name, other] : given.same_codes) {
      if (given.same_codes.contains(other))
        fail({"\"", name, "\" cannot have the codes of \"", other, "\", which has those of \"",
              given.same_codes.at(other), "\"; name a column that has codes of its own"});
      categorical(other);
      categorical(name);
    }
    columns = std::move(given);
  }

  /// Takes what the table that this one is `like` has chosen, unless the user has chosen too.
  void inherit(const Names& features, const Vocabulary& vocabulary, const std::string& zone) {
    if (options.zone.empty()) options.zone = zone;
    if (has_default_features() && options.drop.empty()) {
      options.features = features;
      no_features = features.empty();
    }
    if (columns && !columns->vocabulary) columns->vocabulary = vocabulary;
  }

  [[nodiscard]] bool allows(std::string_view finding) const {
    return std::ranges::contains(options.allow, finding);
  }

  /// Whether the features are left to the files.
  [[nodiscard]] bool has_default_features() const {
    return options.features.empty() && !no_features;
  }

  [[nodiscard]] const Columns& roles() const {
    static const Columns none;
    return columns ? *columns : none;
  }

  /// Those that have a role in a batch's `x`, `cat` or `y`, by `Columns`.
  [[nodiscard]] Names role_columns() const {
    const Columns& c = roles();
    Names names =
        Roles::joined({&c.categorical, &c.future_features, &c.static_features, &c.labels, &c.text});
    if (!c.weight.empty()) names.push_back(c.weight);
    return names;
  }

  /// For messages.
  [[nodiscard]] std::string location() const {
    return locations.size() == 1 ? locations[0]
                                 : join({locations.at(0), " and ", locations.size() - 1, " more"});
  }

  static bool has(const Names& names, std::string_view name) {
    return std::ranges::any_of(names,
                               [&](const auto& other) { return same_but_for_case(other, name); });
  }

  [[nodiscard]] bool compares(std::string_view name) const {
    return std::ranges::any_of(
        where, [&](const Comparison& c) { return same_but_for_case(c.column, name); });
  }

  [[nodiscard]] Names named_columns() const {
    Names names = keys;
    names.push_back(time);
    names.push_back(options.label);
    names.append_range(options.features);
    names.append_range(options.drop);
    names.append_range(roles().columns);
    for (const Comparison& comparison : where) names.push_back(comparison.column);
    for (std::string& name : role_columns()) {
      // A table to predict from has the vocabulary of another, and may have no labels.
      const bool may_lack = roles().vocabulary && !plain && has(roles().labels, name);
      if (!may_lack) names.push_back(std::move(name));
    }
    std::erase(names, "");
    return names;
  }

  [[nodiscard]] Index threads() const { return threads_or_default(options.threads); }

  [[nodiscard]] bool drops_repeats() const {
    return !time.empty() && (options.repeats == Repeats::first || options.repeats == Repeats::last);
  }

  /// Of all that decides what the rows of given files become. Checkpoints hold it, so an option
  /// that they do not know counts only where it is set.
  [[nodiscard]] std::uint64_t hash() const { return hash_as(format); }

  [[nodiscard]] std::uint64_t hash_as(FileFormat stated) const {
    std::uint64_t state =
        hash_key(std::tuple{stated, time, options.label, options.where, options.nulls,
                            options.date_order, options.decimal_mark});
    const auto add = [&state](std::initializer_list<const Names*> lists) {
      for (const Names* names : lists) {
        state = hash_step(state, names->size());
        for (const std::string& name : *names) state = hash_step(state, hash_key(name));
      }
    };
    add({&keys, &options.features, &options.drop});
    if (const auto& c = columns) {
      add({&c->categorical, &c->future_features, &c->static_features, &c->labels, &c->calendar,
           &c->text});
      state =
          hash_key(std::tuple{state, c->weight, c->every, plain, plain ? options.block_rows : 0});
    }
    if (drops_repeats()) state = hash_words(state, hash_key(options.repeats));
    if (time_pattern) state = hash_words(state, hash_key(options.time_format), 0);
    for (const std::string& mark : options.null_marks) state = hash_step(state, hash_key(mark));
    const auto add_option = [&state](int option, const auto&... parts) {
      state = hash_words(state, option, hash_key(parts)...);
    };
    const Columns& c = roles();
    if (!options.zone.empty()) add_option(1, options.zone);
    for (const std::string& name : c.columns) add_option(2, name);
    for (const auto& [name, buckets] : c.hashed) add_option(3, name, buckets);
    if (c.min_count > 1) add_option(4, c.min_count);
    for (const auto& [name, other] : c.same_codes) add_option(5, name, other);
    if (no_features) add_option(6);
    return state;
  }
};

/// The last column of a converted CSV file, which has each row's line for messages.
inline constexpr std::string_view line_column = "__index_level_line__";

/// The names under which pandas and Dask keep row numbers. `Unnamed: 0` is what pandas calls those
/// of a CSV file, and writes into the next.
inline bool is_row_numbers(std::string_view column) {
  return column.starts_with("__index_level_") || column == "__null_dask_index__" ||
         column == "Unnamed: 0" || column.starts_with("Unnamed: 0.");
}

[[noreturn]] inline void fail_no_column(std::string_view place, std::string_view name,
                                        std::vector<std::string> columns) {
  constexpr std::size_t most_shown = 100;
  std::erase_if(columns,
                [](const std::string& column) { return column.empty() || column == line_column; });
  if (columns.size() > most_shown) {
    columns[most_shown] = join({"and ", columns.size() - most_shown, " more"});
    columns.resize(most_shown + 1);
  }
  fail({place, ": there is no column \"", name, "\"; the columns are ", listed(columns)});
}

inline void require_few_columns(Index columns, std::string_view place) {
  constexpr Index most = 32'768;
  if (columns > most) fail({place, ": a table may have at most ", most, " columns, not ", columns});
}

}  // namespace ddpstream::detail
