#pragma once

#include <cmath>
#include <ranges>
#include <string>
#include <vector>

#include "ddpstream/core/detail/base/parse.hpp"
#include "ddpstream/core/error.hpp"
#include "ddpstream/train/tally.hpp"

namespace ddpstream {
namespace detail {

inline std::string json_string(const std::string& text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
  }
  return quoted + '"';
}

}  // namespace detail

/// The results of one epoch, over all ranks. Every rank gets the same report.
struct EpochReport {
  Index epoch = 0;

  /// `train_` and `val_` with `samples`, `loss` and each metric; `lr`, `steps`, `global_batch`,
  /// `seconds`, `samples_per_second`, `dropped_samples`, `skipped_steps` and `timestamp`; and the
  /// shares of training time `data_share`, `compute_share` and `sync_share`.
  Scores scores{};

  std::vector<Index> rank_samples{};  ///< The samples that each rank trained on.

  [[nodiscard]] double operator[](const std::string& name) const {
    if (const auto score = scores.find(name); score != scores.end()) return score->second;
    detail::fail({"there is no score \"", name, "\"; the scores are ",
                  detail::listed(scores | std::views::keys)});
  }

  /// One line of JSON, with null for any score that is not finite.
  [[nodiscard]] std::string to_json() const {
    std::string line = detail::join({"{\"epoch\": ", epoch});
    for (const auto& [name, score] : scores) {
      line += detail::join({", ", detail::json_string(name), ": ",
                            std::isfinite(score) ? detail::exact_text(score) : "null"});
    }
    return detail::join({line, ", \"rank_samples\": [", detail::listed(rank_samples), "]}"});
  }
};

}  // namespace ddpstream
