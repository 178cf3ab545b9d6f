#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "ddpstream/table/detail/schema/fields.hpp"
#include "ddpstream/table/detail/spec/roles.hpp"

namespace ddpstream::detail {

/// Gives each column of a table its roles.
class RoleChooser {
  using Names = TableSpec::Names;

 public:
  /// `features` are those that were named, or else those that have no other role.
  static Roles choose(const TableSpec& spec, Names features, std::span<const DataFile> files) {
    Columns columns = spec.roles();
    if (!spec.options.label.empty()) columns.labels = {spec.options.label};
    RoleChooser chooser{spec, columns};
    chooser.roles_.masked = spec.columns.has_value();
    chooser.refuse_conflicts();
    chooser.roles_.features = features;
    chooser.place(std::move(features), files);
    chooser.place_named(files);
    chooser.give_buckets_and_pads();
    chooser.cross_reference();
    return std::move(chooser.roles_);
  }

 private:
  RoleChooser(const TableSpec& spec, const Columns& columns) : spec_{&spec}, columns_{&columns} {}

  static std::size_t place_of(const Names& names, const std::string& name) {
    const auto same = [&](const std::string& other) { return same_but_for_case(other, name); };
    return to_size(std::ranges::find_if(names, same) - names.begin());
  }

  static void add_new(Names& names, const std::string& name) {
    if (!TableSpec::has(names, name)) names.push_back(name);
  }

  void refuse_conflicts() const {
    const Columns& c = *columns_;
    const auto require_disjoint = [&](const Names& some, const Names& others, const char* why) {
      for (const std::string& name : some) {
        if (TableSpec::has(others, name)) fail({"the column \"", name, "\" ", why});
      }
    };
    require_disjoint(c.labels, c.future_features, "is a label, so it cannot be known ahead");
    require_disjoint(c.labels, c.static_features, "is a label, so it cannot be static");
    require_disjoint(c.static_features, c.future_features,
                     "is static, so it need not be known ahead too");
    require_disjoint(c.text, Roles::joined({&c.categorical, &c.labels}),
                     "is text, so it has no other role");
    for (const std::string& label : c.labels) {
      if (buckets_of(label) > 0)
        fail({"the column \"", label,
              "\" is a label, so it cannot be hashed; name it as categorical"});
    }
    require_disjoint({c.weight}, c.categorical, "is a weight, so it cannot be categorical");
    require_disjoint(spec_->options.drop, spec_->role_columns(),
                     "has a role, so it cannot be dropped");
    if (!spec_->plain) {
      if (!c.text.empty()) fail({"only plain rows have text columns; leave out GroupBy"});
      if (spec_->time.empty() && (!c.every.empty() || !c.calendar.empty()))
        fail({"a period and calendar columns need a time; give GroupBy one to order by"});
      return;
    }
    require_disjoint(c.labels, spec_->options.features,
                     "is a label, so it cannot be a feature of its row");
    if (spec_->options.nulls == Nulls::ffill || !c.every.empty() || !c.calendar.empty() ||
        !c.static_features.empty() || !c.future_features.empty()) {
      fail({"ffill, a period, and static, future or calendar columns need groups; add GroupBy"});
    }
  }

  /// The first file that has the column decides.
  [[nodiscard]] std::optional<Roles::VarLen::Kind> varlen_kind(
      const std::string& name, std::span<const DataFile> files) const {
    using enum Roles::VarLen::Kind;
    if (TableSpec::has(columns_->text, name)) return text;
    for (const DataFile& file : spec_->plain ? files : files.first(0)) {
      const Field field = FieldFinder{file}(name);
      if (field.type.kind == ValueKind::null) continue;
      const bool is_list = field.type.element != ValueKind::other;
      if (TableSpec::has(columns_->categorical, name))
        return is_list ? std::optional{codes} : std::nullopt;
      if (field.type.element == ValueKind::text) break;
      if (field.type.element == ValueKind::real) return floats;
      if (is_list) return integers;
      if (field.type.kind == ValueKind::text && field.leaf >= 0) return text;
      break;
    }
    return std::nullopt;
  }

  void place(Names features, std::span<const DataFile> files) {
    const Columns& c = *columns_;
    Names statics = c.static_features;
    for (const std::string& name : Roles::joined({&c.future_features, &c.text}))
      add_new(features, name);
    for (const std::string& name : c.categorical) {
      add_new(roles_.coded, name);
      if (TableSpec::has(Roles::joined({&features, &statics, &c.labels}), name)) continue;
      (TableSpec::has(spec_->keys, name) ? statics : features).push_back(name);
    }
    for (const std::string& name : features) {
      if (TableSpec::has(statics, name)) continue;
      if (const auto kind = varlen_kind(name, files)) {
        roles_.varlen.push_back(
            {.name = name, .kind = *kind, .dictionary = place_of(roles_.coded, name)});
      } else {
        (TableSpec::has(c.categorical, name) ? roles_.categories : roles_.numbers).push_back(name);
      }
    }
    for (const std::string& name : statics) {
      const bool coded = TableSpec::has(c.categorical, name);
      (coded ? roles_.static_categories : roles_.static_numbers).push_back(name);
    }
    roles_.labels = c.labels;
    if (!c.weight.empty()) roles_.weight = {c.weight};
  }

  /// The option `columns`. The texts and lists of plain rows are stored beside the matrix.
  void place_named(std::span<const DataFile> files) {
    Names names;
    for (const std::string& name : columns_->columns) add_new(names, name);
    for (const std::string& name : names) {
      const auto is_same = [&](const Roles::VarLen& other) {
        return same_but_for_case(other.name, name);
      };
      if (std::ranges::any_of(roles_.varlen, is_same)) continue;
      if (const auto kind = varlen_kind(name, files)) {
        roles_.varlen.push_back({name, *kind});
        continue;
      }
      Roles::Exact column = exact_column(name, files);
      column.first = roles_.values().size();
      column.dictionary = roles_.dictionaries().size();
      roles_.exact.push_back(std::move(column));
    }
  }

  /// A column's kind, which all files must agree on, and the finest unit of its times.
  static Roles::Exact exact_column(const std::string& name, std::span<const DataFile> files) {
    std::optional<Roles::Exact::Kind> kind;
    std::optional<TimeFormat> format;
    const Schema* previous = nullptr;
    for (const DataFile& file : files) {
      if (std::exchange(previous, &file.schema()) == &file.schema() && kind) continue;
      const ColumnType type = FieldFinder{file}(name).type;
      if (type.kind == ValueKind::null) continue;
      const auto refuse = [&](const char* why) {
        fail({file.name(), ": column \"", name, "\" holds ", type.description, why});
      };
      if (type.kind == ValueKind::other)
        refuse(", which these samples cannot have as one of their columns; leave it out");
      const Roles::Exact::Kind own = exact_kind(type);
      const TimeFormat times{.unit = type.unit.value_or(TimeUnit::microsecond),
                             .utc = type.utc,
                             .counting = type.counting};
      if (kind.value_or(own) != own || (own == Roles::Exact::Kind::time && !widen(format, times)))
        refuse(", unlike in the first file; store it as one type");
      kind = own;
    }
    return {.name = name,
            .kind = kind.value_or(Roles::Exact::Kind::real),
            .format = format.value_or(TimeFormat{})};
  }

  static Roles::Exact::Kind exact_kind(const ColumnType& type) {
    using enum Roles::Exact::Kind;
    if (type.kind == ValueKind::calendar || type.counting != Counting{}) return time;
    if (type.kind == ValueKind::integer || (type.kind == ValueKind::decimal && type.scale == 0))
      return integer;
    if (type.kind == ValueKind::unsigned_integer) return unsigned_integer;
    if (type.kind == ValueKind::boolean) return boolean;
    return type.kind == ValueKind::text ? text : real;
  }

  /// The number that an option gives a column, if any.
  static std::optional<Index> entry_of(const std::map<std::string, Index>& option,
                                       const std::string& name) {
    for (const auto& [column, number] : option) {
      if (same_but_for_case(column, name)) return number;
    }
    return std::nullopt;
  }

  [[nodiscard]] Index buckets_of(const std::string& name) const {
    const Columns& c = *columns_;
    const Index own = entry_of(c.hashed, name).value_or(0);
    for (const auto& [column, other] : c.same_codes) {
      if (!same_but_for_case(column, name)) continue;
      const Index shared = entry_of(c.hashed, other).value_or(0);
      if (own == 0 || own == shared) return shared;
      fail({"the column \"", name, "\" has the codes of \"", other,
            "\", so hash that one in its place"});
    }
    return own;
  }

  void give_buckets_and_pads() {
    for (const std::string& name : roles_.coded) roles_.buckets.push_back(buckets_of(name));
    Names lists;
    for (Roles::VarLen& column : roles_.varlen) {
      const bool is_labels =
          column.name == "labels" && column.kind == Roles::VarLen::Kind::integers;
      column.pad = entry_of(columns_->pad, column.name).value_or(is_labels ? -100 : 0);
      if (column.kind != Roles::VarLen::Kind::text) lists.push_back(column.name);
    }
    for (const auto& [name, value] : columns_->pad) {
      if (!TableSpec::has(lists, name))
        fail({"there is a pad value for \"", name,
              "\", which is not among the table's columns of lists; take it out of pad"});
    }
  }

  void cross_reference() {
    using enum Roles::Use;
    Roles& r = roles_;
    const Names& future_names = columns_->future_features;
    const auto places = [](const Names& names, const Names& among) {
      std::vector<std::size_t> found;
      for (const std::string& name : names) found.push_back(place_of(among, name));
      return found;
    };
    r.future_numbers = places(future_names, r.numbers);
    r.future_categories = places(future_names, r.categories);
    std::erase(r.future_numbers, r.numbers.size());
    std::erase(r.future_categories, r.categories.size());
    r.label_of_number = places(r.numbers, r.labels);
    r.dictionary_of_category = places(r.categories, r.coded);
    r.dictionary_of_static = places(r.static_categories, r.coded);
    r.dictionary_of_label = places(r.labels, r.coded);

    for (const std::string& name : Roles::joined({&r.numbers, &r.categories})) {
      const bool may_lack = TableSpec::has(r.coded, name) || TableSpec::has(r.labels, name);
      if (!r.masked || TableSpec::has(future_names, name)) {
        r.uses.push_back(may_lack && r.masked ? optional_future : required);
      } else {
        r.uses.push_back(may_lack ? optional_past : past);
        r.has_past = true;
      }
    }
    r.uses.resize(r.uses.size() + r.labels.size(), label);
    r.uses.resize(r.uses.size() + r.weight.size(), weight);
    for (const Roles::Exact& column : r.exact) {
      using Kind = Roles::Exact::Kind;
      const bool has_null =
          column.kind == Kind::real || column.kind == Kind::time || column.kind == Kind::text;
      r.uses.push_back(has_null ? optional_future : exact);
      r.uses.resize(column.first + column.parts(), optional_future);
    }
  }

  const TableSpec* spec_;
  const Columns* columns_;
  Roles roles_;
};

}  // namespace ddpstream::detail
