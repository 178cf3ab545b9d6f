#include "listing.hpp"

#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include <ddpstream/io/paths.hpp>
#include <ddpstream/table/detail/source/source_file.hpp>

namespace binding {
namespace {

namespace nb = nanobind;
namespace detail = ddpstream::detail;
using Names = std::shared_ptr<const std::vector<std::string>>;
using SourceFiles = std::vector<detail::SourceFile>;

/// The members of a file that are pickled.
auto members_of(auto& file) {
  return std::tie(file.name, file.path, file.partitions, file.stated, file.relative, file.added,
                  file.size, file.stamp, file.touched, file.expected, file.logged_columns);
}

// Names are bytes, since they need not be UTF-8.
nb::object saved(const std::string& text) { return nb::bytes{text.data(), text.size()}; }
nb::object saved(std::integral auto number) { return nb::int_(number); }
nb::object saved(const std::vector<detail::Partition>& partitions) {
  nb::list all;
  for (const auto& [column, value] : partitions)
    all.append(nb::make_tuple(saved(column), value ? saved(*value) : nb::none()));
  return all;
}

nb::object saved(const Names& names) {
  nb::list all;
  for (std::size_t i = 0; names && i < names->size(); ++i) all.append(saved((*names)[i]));
  return all;
}

void restore(std::string& text, nb::handle state) {
  const auto bytes = nb::cast<nb::bytes>(state);
  text.assign(bytes.c_str(), bytes.size());
}
template <std::integral T>
void restore(T& number, nb::handle state) {
  number = nb::cast<T>(state);
}
void restore(std::vector<detail::Partition>& partitions, nb::handle state) {
  for (const nb::handle pair : state) {
    detail::Partition& partition = partitions.emplace_back();
    restore(partition.column, pair[0]);
    if (!pair[1].is_none()) restore(partition.value.emplace(), pair[1]);
  }
}
void restore(Names& names, nb::handle state) {
  std::vector<std::string> all;
  for (const nb::handle name : state) restore(all.emplace_back(), name);
  if (!all.empty()) names = std::make_shared<const std::vector<std::string>>(std::move(all));
}

nb::list state_of(const Listing& listing) {
  nb::list state;
  for (const detail::SourceFile& file : *listing.files) {
    state.append(std::apply([](const auto&... all) { return nb::make_tuple(saved(all)...); },
                            members_of(file)));
  }
  return state;
}

void restore_listing(Listing& listing, const nb::list& state) {
  SourceFiles files;
  for (const nb::handle members : state) {
    std::apply([&, i = 0](auto&... all) mutable { (restore(all, members[i++]), ...); },
               members_of(files.emplace_back()));
  }
  new (&listing) Listing{detail::share<const SourceFiles>(std::move(files))};
}

/// The copy of a data frame. Its rows' place in a split depends on the name `frame.parquet`.
Listing listing_of_frame(const std::string& name, const std::string& path) {
  detail::SourceFile file = detail::SourceFile::local(name, path);
  file.relative = "frame.parquet";
  file.stated = {{.column = std::string{detail::file_column}, .value = file.relative}};
  return {detail::share<const SourceFiles>(SourceFiles{file})};
}

}  // namespace

void Listing::give_to(detail::TableSpec& spec) const {
  SourceFiles own = *files;
  std::map<std::string, detail::FileSystem> stores;  // By the folder or file that a location names.
  for (const std::string& location : spec.locations) {
    if (!detail::is_uri(location)) continue;
    const std::string place = location.substr(0, location.find('?'));
    stores.emplace(place.substr(0, detail::literal_prefix_size(place)),
                   detail::open_remote(location).filesystem);
  }
  for (detail::SourceFile& file : own) {
    if (!detail::is_uri(file.name)) continue;
    auto store = stores.upper_bound(file.name);
    while (store != stores.begin()) {
      if (file.name.starts_with((--store)->first)) break;
    }
    file.remote = store->second;
  }
  spec.files = detail::share<const SourceFiles>(std::move(own));
}

void bind_listing(nb::module_& module) {
  nb::class_<Listing>{module, "Listing"}
      .def_static("of_frame", listing_of_frame)
      .def("__getstate__", state_of)
      .def("__setstate__", restore_listing);
}

}  // namespace binding
