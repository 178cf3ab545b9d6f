#pragma once

#include <concepts>
#include <initializer_list>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

namespace ddpstream {

/// Where data is: a file or a pattern such as `sales/2024-*.parquet`, a folder, or a list of those.
/// All but token files may be at a URI such as `s3://bucket/sales`.
struct Locations {
  // NOLINTBEGIN(google-explicit-constructor): so that a source takes any of these
  Locations() = default;
  Locations(std::initializer_list<std::string> several) : list{several} {}

  template <std::convertible_to<std::string> One>
  Locations(const One& one) : list{one} {}

  template <std::ranges::input_range Several>
    requires(!std::convertible_to<Several, std::string> &&
             std::constructible_from<std::string, std::ranges::range_value_t<Several>>)
  Locations(const Several& several) {
    for (const auto& one : several) list.emplace_back(one);
  }
  // NOLINTEND(google-explicit-constructor)

  std::vector<std::string> list;
};

}  // namespace ddpstream
