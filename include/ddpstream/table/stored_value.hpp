#pragma once

#include <array>
#include <concepts>
#include <ranges>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include <arrow/type_fwd.h>

#include "ddpstream/table/detail/spec/sample_column.hpp"

// How Materialize stores a C++ sample, and gets it back.
namespace ddpstream::detail {

/// One value of an Arrow array. Asking for another type than it has is an error.
struct StoredValue {
  const arrow::Array* array;
  Index i;

  [[nodiscard]] bool boolean() const;
  [[nodiscard]] Index integer() const;
  [[nodiscard]] double real() const;
  [[nodiscard]] std::string_view text() const;
  [[nodiscard]] std::pair<StoredValue, Index> items() const;  ///< The first, and their number.
  [[nodiscard]] StoredValue field(std::string_view name) const;
  [[nodiscard]] std::vector<std::string> names() const;
};

template <class T>
concept StoredAsMap =
    std::same_as<typename T::key_type, std::string> && requires { typename T::mapped_type; };

template <class T>
concept StoredAsList = requires(T list, T::value_type item) { list.push_back(item); };

template <class T>
// NOLINTNEXTLINE(modernize-type-traits)
concept StoredAsTuple = requires { std::tuple_size<T>::value; };

/// A struct with these two members and no other.
template <class T>
concept StoredAsChat =
    requires(T chat) { requires sizeof chat == sizeof chat.input_ids + sizeof chat.labels; };

/// Calls `visit(name, member)` for each member of a tuple or a chat.
template <class T>
void for_each_member(T& value, const auto& visit) {
  if constexpr (StoredAsTuple<T>) {
    std::apply([&, number = 0](
                   auto&... members) mutable { (visit(std::to_string(number++), members), ...); },
               value);
  } else if constexpr (StoredAsMap<T>) {
    for (auto& [name, member] : value) visit(name, member);
  } else {
    static_assert(
        StoredAsChat<T>,
        "ddpstream: Materialize stores numbers, strings, a struct of input_ids and labels, and "
        "vectors, tuples and maps by name of those. Map the samples to such a type.");
    visit("input_ids", value.input_ids);
    visit("labels", value.labels);
  }
}

template <class T>
void store_value(SampleColumn& column, const T& value) {
  if constexpr (std::same_as<T, bool>) {
    column.add_boolean(value);
  } else if constexpr (std::integral<T>) {
    column.add_integer(static_cast<Index>(value));
  } else if constexpr (std::same_as<T, float> || std::same_as<T, double>) {
    column.add_real(value);
  } else if constexpr (std::same_as<T, std::string>) {
    column.add_bytes(value);  // It need not be UTF-8.
  } else if constexpr (StoredAsList<T>) {
    SampleColumn& items = column.add_list(length(value));
    for (const typename T::value_type& item : value) store_value(items, item);
  } else {
    std::vector<std::string> names;
    for_each_member(
        value, [&](const std::string& name, const auto& /*member*/) { names.push_back(name); });
    column.add_record(std::vector<std::string_view>{names.begin(), names.end()});
    for_each_member(value, [&](const std::string& name, const auto& member) {
      store_value(column.field(name), member);
    });
  }
}

template <class T>
T load_value(StoredValue stored) {
  T value{};
  if constexpr (std::same_as<T, bool>) {
    value = stored.boolean();
  } else if constexpr (std::integral<T>) {
    value = static_cast<T>(stored.integer());
  } else if constexpr (std::floating_point<T>) {
    value = static_cast<T>(stored.real());
  } else if constexpr (std::same_as<T, std::string>) {
    value = stored.text();
  } else if constexpr (StoredAsList<T>) {
    for (auto [item, count] = stored.items(); count > 0; --count, ++item.i)
      value.push_back(load_value<typename T::value_type>(item));
  } else {
    if constexpr (StoredAsMap<T>) {
      for (const std::string& name : stored.names()) value.try_emplace(name);
    }
    for_each_member(value, [&]<class M>(const std::string& name, M& member) {
      member = load_value<M>(stored.field(name));
    });
  }
  return value;
}

}  // namespace ddpstream::detail
