#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/core/detail/run/table_reader.hpp"
#include "ddpstream/core/pipeline.hpp"
#include "ddpstream/core/record.hpp"

namespace ddpstream::detail {

/// What a stage that collates a table's samples has to do before each pass.
struct TableBatches {
  std::function<Description()> describe{};  ///< Empty if the samples are not a table's.
  bool has_late_split = false;
  std::shared_ptr<TableReader> reader{};
  std::optional<Normalization> normalization = Normalization{};  ///< Nullopt to measure it.

  template <class P>
  static TableBatches of([[maybe_unused]] const P& batches) {
    if constexpr (requires { requires TableSample<typename P::Element::value_type>; }) {
      return {.describe = [node = batches.node()] { return description_of(node); },
              .has_late_split = has(P::marks, Marks::late_split),
              .reader = std::make_shared<TableReader>()};
    }
    return {};
  }

  /// Checks the tables, and returns the normalisation to apply.
  DDPSTREAM_LAZY
  [[nodiscard]] Normalization begin(const Context& context) const {
    if (!describe || !context.internal.will_be_read) return {};
    const Description description = describe();
    reader->begin(description, !normalization);
    return normalization_for(description, normalization, has_late_split);
  }
};

}  // namespace ddpstream::detail
