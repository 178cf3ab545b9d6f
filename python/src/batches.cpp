// Samples and batches as Python objects. A table's batches are made by C++ threads, which never
// take the GIL, and NumPy then shares their buffers.

#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>

#include <ddpstream/array/detail/device_block_cache.hpp>

#include "samples.hpp"

namespace binding {
namespace {

using Windows = std::vector<ds::TableWindow>;
using Records = std::vector<ds::TableRecord>;
using Moments = std::vector<std::pair<double, double>>;

/// The names of a `ColumnBatch`'s parts, in the order of its `tensors()`.
constexpr std::array part_names{"x",           "cat",      "mask",       "future_x", "future_cat",
                                "future_mask", "static_x", "static_cat", "y",        "y_mask",
                                "weight",      "center",   "scale"};

/// A NumPy array that shares the buffer.
template <class T>
nb::object numpy_of(ds::Array<T> array) {
  const auto* kept = new ds::Array<T>(std::move(array));
  const nb::capsule owner{kept,
                          [](void* held) noexcept { delete static_cast<ds::Array<T>*>(held); }};
  const std::vector<std::size_t> shape(kept->shape().begin(), kept->shape().end());
  nb::object shared =
      nb::ndarray<nb::numpy, T>{kept->data(), shape.size(), shape.data(), owner}.cast();
  // It arrives as NumPy's other type of that size, `ulonglong`, which torch refuses.
  if constexpr (std::same_as<T, std::uint64_t>) return shared.attr("view")("uint64");
  return shared;
}

nb::object copy_of(const float* values, std::vector<Index> shape) {
  ds::Array<float> array(std::move(shape));
  std::copy_n(values, array.size(), array.data());
  return numpy_of(std::move(array));
}

nb::object key_of(const ds::Key& key) {
  const auto part = []<class T>(const T& value) -> nb::object {
    if constexpr (std::same_as<T, std::string>) {
      return text_of(value);
    } else {
      return nb::int_(value);
    }
  };
  const nb::list parts =
      list_of(key.parts(), [&](const auto& one) { return std::visit(part, one); });
  return parts.size() == 1 ? nb::object{parts[0]} : nb::object{nb::tuple{parts}};
}

nb::object time_at(const auto& sample, Index row) {
  const auto time = sample.block()->known_time(row);
  return time ? to_python(*time) : nb::none();
}

nb::list times_in(const auto& sample, Index first, Index end) {
  return list_of(std::views::iota(first, end), [&](Index row) { return time_at(sample, row); });
}

ds::Normalization normalization_of(const Moments& features) {
  ds::Normalization normalization;
  for (const auto& [mean, deviation] : features)
    normalization.features.push_back({mean, deviation});
  return normalization;
}

/// A batch's samples, which are either windows or records. Python objects for their keys and times
/// are made only on request.
struct Origins {
  Windows windows{};
  Records records{};
  std::optional<double> weight{};  ///< Of the batch, if its samples may differ in that.

  [[nodiscard]] nb::list keys() const {
    if (windows.empty()) return list_of(records, [](const auto& record) { return record.key(); });
    return list_of(windows, [](const auto& window) { return key_of(window.key()); });
  }

  /// What fills up each column of lists.
  [[nodiscard]] nb::dict pads() const {
    nb::dict all;
    for (const auto& column : records.at(0).block()->roles().varlen)
      all[text_of(column.name)] = column.pad;
    return all;
  }

  /// Whether they may differ in weight.
  [[nodiscard]] bool uneven() const {
    const ds::TableBlock& block = windows.empty() ? *records.at(0).block() : *windows[0].block();
    const Index targets = windows.empty() ? 1 : detail::length(windows[0].targets());
    return targets * detail::length(block.roles().labels) > 1 || !block.view().is_unweighted();
  }
};

/// Arrays of numbers, and lists of texts or times.
nb::dict named_columns_of(const detail::NamedArrays& batch, const detail::Roles& roles) {
  nb::dict columns;
  for (const auto& [name, texts] : batch.text) columns[text_of(name)] = list_of(texts, text_of);
  for (const detail::Roles::Exact& column : roles.exact) {
    using enum detail::Roles::Exact::Kind;
    if (column.kind == text) continue;
    const auto& numbers = batch.columns.at(column.name);
    const auto as_time = [&](Index ticks) {
      return ticks == std::numeric_limits<Index>::min() ? nb::none()
                                                        : to_python(ds::Time{ticks, column.format});
    };
    columns[text_of(column.name)] =
        column.kind == time
            ? list_of(std::get<ds::Array<Index>>(numbers), as_time)
            : std::visit([](const auto& array) { return numpy_of(array); }, numbers);
  }
  return columns;
}

Origins weighed(Origins origins, const ds::Array<float>& weights, const ds::Array<bool>& known) {
  if (known.size() == 0 || !origins.uneven()) return origins;
  const std::size_t labels = known.size() / weights.size();
  double sum = 0;
  for (const bool* row = known.data(); const float weight : weights) {
    sum += weight * static_cast<float>(std::count(row, row + labels, true));
    row += labels;
  }
  origins.weight = sum;
  return origins;
}

/// The arguments of the package's `batch_of`.
nb::tuple arguments_of(ds::ColumnArrays<ds::TableBlock> batch) {
  static_assert(part_names.size() == std::tuple_size_v<decltype(batch.tensors())>);
  nb::dict parts;
  const bool is_masked = batch.windows[0].block()->is_masked();
  const detail::Roles& roles = batch.windows[0].block()->roles();
  Origins origins = weighed({.windows = std::move(batch.windows)}, batch.weight, batch.y_mask);
  const bool collated = batch.x.shape().size() > 1;
  if (collated && is_masked) {
    const auto* name = part_names.begin();
    std::apply([&](auto&... part) { ((parts[*name++] = numpy_of(std::move(part))), ...); },
               batch.tensors());
  } else if (collated) {
    parts["x"] = numpy_of(std::move(batch.x));
    parts["y"] = numpy_of(std::move(batch.y));
  }
  if (is_masked) parts["columns"] = named_columns_of(batch, roles);
  return nb::make_tuple(parts, std::move(origins));
}

nb::tuple arguments_of(ds::RecordArrays<ds::ColumnBlock> batch) {
  nb::dict columns;
  const auto padded = [](const auto& list) {
    return package_attr("Padded")(numpy_of(list.values), numpy_of(list.lengths));
  };
  for (const auto& [name, list] : batch.lists) columns[text_of(name)] = std::visit(padded, list);
  columns.update(named_columns_of(batch, batch.records[0].block()->roles()));
  nb::dict parts;
  parts["x"] = numpy_of(batch.x);
  parts["cat"] = numpy_of(batch.cat);
  parts["y"] = numpy_of(batch.y);
  parts["y_mask"] = numpy_of(batch.y_mask);
  parts["weight"] = numpy_of(batch.weight);
  parts["columns"] = columns;
  return nb::make_tuple(parts,
                        weighed({.records = std::move(batch.records)}, batch.weight, batch.y_mask));
}

/// `normalization` is nullopt for `CutOnDevice`, which needs only the windows and no arrays.
ds::ColumnArrays<ds::TableBlock> collate(Windows windows,
                                         const std::optional<ds::Normalization>& normalization) {
  const auto refs = detail::WindowRefs::of(std::span{std::as_const(windows)});
  return {normalization ? ds::TableBlock::collate(refs, *normalization)
                        : detail::WindowParts<ds::Array>{},
          ds::TableBlock::named_columns(refs), std::move(windows)};
}

auto collate(Records records, const std::optional<ds::Normalization>& normalization) {
  return ds::ColumnBlock::collate_records(std::move(records),
                                          normalization.value_or(ds::Normalization{}));
}

/// Samples with roles are views of one batch. Unless `detached`, they keep its blocks in memory.
nb::list samples_with_roles(auto samples, bool detached) {
  if (samples.empty()) return {};
  return nb::borrow<nb::list>(package_attr("samples_of")(
      *arguments_of(collate(std::move(samples), ds::Normalization{})), detached));
}

/// `Batch | ToArrays | Normalize` on a table's samples. `Batch::open` takes its size from the plan.
Samples table_batches(const Samples& samples, const OpenContext& opening,
                      const std::optional<Moments>& moments) {
  const auto normalization = moments.transform(normalization_of);
  const auto finish = [normalization](auto batch, auto id) {
    return TableBatch{collate(std::move(batch), normalization), id()};
  };
  return samples.erased().visit<AnySequence<ds::TableWindow>, AnySequence<ds::TableRecord>>(
      [&](const auto& all) {
        return Samples{
            AnySequence{detail::map_samples(ds::Batch{1}.open(all, opening.context), finish)}};
      });
}

/// In the order of the fields of the Python class.
nb::tuple collate_rows(const nb::list& given) {
  std::vector<std::reference_wrapper<const ds::PackedRow>> rows;
  for (const nb::handle row : given) {
    if (!nb::isinstance<ds::PackedRow>(row))
      detail::fail({"one batch has packed rows and other samples; Pack every source"});
    rows.emplace_back(nb::cast<const ds::PackedRow&>(row));
  }
  const ds::PackedArrays batch = detail::collate_packed(rows);
  nb::dict fields;
  for (const auto& [name, values] : batch.whole_fields) fields[text_of(name)] = numpy_of(values);
  for (const auto& [name, values] : batch.real_fields) fields[text_of(name)] = numpy_of(values);
  return nb::make_tuple(numpy_of(batch.tokens), numpy_of(batch.segments), numpy_of(batch.positions),
                        numpy_of(batch.labels), numpy_of(batch.cu_seqlens), batch.max_seqlen,
                        fields);
}

void bind_row(nb::module_& module) {
  using ds::PackedRow;
  using Numbers = std::vector<Index>;
  const auto tokens = [](PackedRow& row) {
    return nb::ndarray<nb::numpy, Index>{row.tokens.data(), {row.tokens.size()}};
  };
  using Fields = std::map<std::string, std::pair<std::vector<double>, bool>>;
  nb::class_<PackedRow>{module, "PackedRow", "Documents, or pieces of them, one after the other."}
      .def(nb::init<Numbers, Numbers, Numbers>(), nb::arg("tokens"), nb::arg("lengths"),
           nb::arg("labels") = Numbers{})
      .def_prop_ro("tokens", tokens, "The whole row, with its padding at the end.")
      .def_ro("lengths", &PackedRow::lengths, "Of each document or piece in it.")
      .def_ro("labels", &PackedRow::labels,
              "Like `tokens`, and unshifted. It is empty if no document has any.")
      .def("label_count", &PackedRow::label_count, "The tokens that a model is to predict.")
      .def("__repr__",
           [](const PackedRow& row) {
             return nb::str{"<PackedRow of {} tokens, with documents of {}>"}.format(
                 row.tokens.size(), row.lengths);
           })
      .def("__getstate__",
           [](const PackedRow& row) {
             Fields fields;
             for (const auto& [name, field] : row.fields)
               fields[name] = {field.values, field.is_real};
             return nb::make_tuple(row.tokens, row.lengths, row.labels, fields);
           })
      .def("__setstate__", [](PackedRow& row, const nb::tuple& state) {
        new (&row) PackedRow{nb::cast<Numbers>(state[0]), nb::cast<Numbers>(state[1]),
                             nb::cast<Numbers>(state[2])};
        for (const auto& [name, field] : nb::cast<Fields>(state[3]))
          row.fields[name] = {field.first, field.second};
      });
}

void bind_device_cache(nb::module_& module) {
  using Cache = detail::DeviceBlockCache;
  const auto cut = [](const auto& one) { return nb::make_tuple(one.part, one.shift, one.count); };
  const auto arrays = [](const detail::AnyParts& parts) {
    return list_of(parts, [](const detail::AnyArray& part) {
      return std::visit([](const auto& array) { return numpy_of(array); }, part);
    });
  };
  module.attr("WINDOW_PARTS") = list_of(part_names, std::identity{});
  nb::class_<Cache>{module, "DeviceBlockCache"}
      .def("__init__",
           [](Cache* cache, Index bytes, const Moments& moments) {
             new (cache) Cache{detail::at_least(0, "the memory for blocks", bytes),
                               normalization_of(moments)};
           })
      .def("plan_for",
           [arrays](Cache& cache, const Origins& batch) {
             const detail::GatherPlan plan = cache.plan_for(std::span{batch.windows});
             const auto upload = [&](const auto& one) {
               return nb::make_tuple(one.first, arrays(one.second));
             };
             return nb::borrow<nb::any>(nb::make_tuple(list_of(plan.uploads, upload),
                                                       arrays(plan.parts), numpy_of(plan.rows)));
           })
      .def("clear", &Cache::clear)
      .def("capacity", &Cache::capacity)
      .def("bytes_sent", &Cache::bytes_sent)
      .def("cuts", [cut](const Cache& cache) { return list_of(cache.format().cuts, cut); })
      .def("scales", [](const Cache& cache) { return cache.format().scales; })
      .def("labels_in_x", [](const Cache& cache) { return cache.format().labels_in_x; });
}

nb::list rows_of(const auto& rows) {
  return list_of(rows, [](const Row& row) { return row.row; });
}

/// The features of consecutive rows of a table without masks, and their labels.
nb::object features_of(const auto& rows) {
  const std::span first = rows.front().features;
  return copy_of(first.data(), {detail::length(rows), detail::length(first)});
}

nb::object labels_of(const auto& rows) {
  const std::span first = rows.front().labels;
  return copy_of(first.data(), {first.empty() ? 0 : detail::length(rows)});
}

}  // namespace

nb::object to_python(const ds::Document& document) {
  const ds::Array<Index> tokens{{detail::length(document)}};
  document.copy_to(tokens.data(), 0, detail::length(document));
  return numpy_of(tokens).attr("view")(package_attr("Document"));
}

nb::object to_python(const ds::Group<RowBlock>& group) {
  const nb::list times = list_of(group, [](const Row& row) { return row.time.object; });
  return package_attr("Group")(rows_of(group), group.key().object, times, nb::none(),
                               ds::Group<RowBlock>{group});
}

nb::object to_python(const ds::Window<RowBlock>& window) {
  return package_attr("Window")(rows_of(window), rows_of(window.targets()), window.key().object,
                                window.time().object, window.target_time().object,
                                window.target().time.object);
}

nb::object to_python(const ds::TableGroup& group) {
  if (group.block()->is_masked())
    detail::fail(
        {"the groups of a table whose columns have roles are read as windows; add SlidingWindow"});
  const nb::list times = times_in(group, group.first(), group.first() + detail::length(group));
  return package_attr("Group")(features_of(group), key_of(group.key()), times, labels_of(group),
                               ds::TableGroup{group});
}

nb::object to_python(const ds::TableWindow& window) {
  if (window.block()->is_masked()) return samples_with_roles(Windows{window}, true)[0];
  return package_attr("Window")(
      features_of(window), labels_of(window.targets()), key_of(window.key()),
      time_at(window, window.first() + detail::length(window) - 1),
      time_at(window, window.last_target()), time_at(window, window.first_target()));
}

nb::object to_python(const ds::TableRecord& record) {
  return samples_with_roles(Records{record}, true)[0];
}

nb::list to_python_each(Windows windows, bool detached) {
  if (!windows.empty() && windows[0].block()->is_masked())
    return samples_with_roles(std::move(windows), detached);
  return list_of(windows, [](const ds::TableWindow& window) { return to_python(window); });
}

nb::list to_python_each(Records records, bool detached) {
  return samples_with_roles(std::move(records), detached);
}

/// Its id, and then the arguments of `batch_of` unless it is empty.
nb::object to_python(TableBatch batch) {
  const auto convert = [id = batch.id](auto& arrays) -> nb::object {
    bool empty = false;
    if constexpr (requires { arrays.windows; }) {
      empty = arrays.windows.empty();
    } else {
      empty = arrays.records.empty();
    }
    return nb::make_tuple(id, empty ? nb::tuple{} : arguments_of(std::move(arrays)));
  };
  return std::visit(convert, batch.arrays);
}

void bind_batches(nb::module_& module) {
  const auto each = [](auto convert) {
    return [convert](const Origins& batch) { return list_of(batch.windows, convert); };
  };
  nb::class_<Origins>{module, "Origins"}
      .def_ro("weight", &Origins::weight)
      .def("keys", &Origins::keys)
      .def("pads", &Origins::pads)
      .def("uneven", &Origins::uneven)
      .def("times", each([](const ds::TableWindow& one) {
             return time_at(one, one.first() + detail::length(one) - 1);
           }))
      .def("target_times", each([](const ds::TableWindow& one) {
             return times_in(one, one.first_target(), one.last_target() + 1);
           }));
  bind_row(module);
  bind_device_cache(module);
  module.def("table_batches", table_batches, Released{}).def("collate_rows", collate_rows);
}

}  // namespace binding
