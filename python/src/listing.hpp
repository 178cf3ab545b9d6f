#pragma once

#include <vector>

#include <ddpstream/table/detail/spec/table_spec.hpp>

namespace binding {

/// The files of a table, which a rank hands to its worker processes.
struct Listing {
  ddpstream::detail::Shared<const std::vector<ddpstream::detail::SourceFile>> files;

  /// Has `request` open these files, through this process's own connections.
  void give_to(ddpstream::detail::TableSpec& spec) const;
};

}  // namespace binding
